;; About the least that a Wasm filter can cost which rewrites every chunk and leaves its counts in filter state.
;;
;; It makes the calls between Envoy and the module that the work needs, and does nothing between them: it reads no
;; byte, allocates nothing and keeps no metric. Bodies go back as they came, and every count is "0". It asks for
;; no token ids, so the engine sends it less than it sends the filter.
(module
  (import "env" "proxy_get_header_map_pairs" (func $get_headers (param i32 i32 i32) (result i32)))
  (import "env" "proxy_remove_header_map_value" (func $remove_header (param i32 i32 i32) (result i32)))
  (import "env" "proxy_get_buffer_bytes" (func $get_body (param i32 i32 i32 i32 i32) (result i32)))
  (import "env" "proxy_set_buffer_bytes" (func $set_body (param i32 i32 i32 i32 i32) (result i32)))
  (import "env" "proxy_set_property" (func $set_state (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "clock_time_get" (func $clock (param i32 i64 i32) (result i32)))

  ;; Envoy answers a call with an address at 0 and a size at 4, or a time at 8. What it hands over goes at 1024.
  (memory (export "memory") 64)
  (data (i32.const 16) "content-length")
  (data (i32.const 32) "toktally.0")

  (func (export "proxy_abi_version_0_2_1"))
  (func (export "proxy_on_memory_allocate") (param i32) (result i32) (i32.const 1024))
  (func (export "proxy_on_context_create") (param i32 i32))

  (func $read_clock (drop (call $clock (i32.const 1) (i64.const 1) (i32.const 8))))

  (func $headers (param $map i32) (result i32)
    (call $read_clock)
    (drop (call $get_headers (local.get $map) (i32.const 0) (i32.const 4)))
    (drop (call $remove_header (local.get $map) (i32.const 16) (i32.const 14)))
    (i32.const 0))

  (func $body (param $buffer i32) (param $size i32) (result i32)
    (if (local.get $size)
      (then
        (call $read_clock)
        (drop (call $get_body (local.get $buffer) (i32.const 0) (local.get $size) (i32.const 0) (i32.const 4)))
        (drop (call $set_body (local.get $buffer) (i32.const 0) (local.get $size) (i32.const 1024) (local.get $size)))))
    (i32.const 0))

  (func (export "proxy_on_request_headers") (param i32 i32 i32) (result i32) (call $headers (i32.const 0)))
  (func (export "proxy_on_response_headers") (param i32 i32 i32) (result i32) (call $headers (i32.const 2)))
  (func (export "proxy_on_request_body") (param i32 i32 i32) (result i32) (call $body (i32.const 0) (local.get 1)))
  (func (export "proxy_on_response_body") (param i32 i32 i32) (result i32) (call $body (i32.const 1) (local.get 1)))

  ;; The record and five counts, under six starts of the text at 32.
  (func (export "proxy_on_log") (param i32) (local $key_size i32)
    (local.set $key_size (i32.const 8))
    (loop $keys
      (drop (call $set_state (i32.const 32) (local.get $key_size) (i32.const 41) (i32.const 1)))
      (local.set $key_size (i32.sub (local.get $key_size) (i32.const 1)))
      (br_if $keys (i32.gt_u (local.get $key_size) (i32.const 2))))))
