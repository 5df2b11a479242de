# envoy.yaml, with a budget for each tenant. It needs a rate limit service on port 8081, such as envoyproxy/ratelimit
# with a limit for the descriptor `tenant` in the domain `llm`. The limit is in millionths of the prices' currency.
# The service must be built after 2024-12-26, as the image envoyproxy/ratelimit:3fb70258 is. The tag v1.4.0 is older: it
# ignores a descriptor's hits_addend, and charges 1 for each call.
#   envoy -c rate-limit.yaml
admin:
  address: {socket_address: {address: 127.0.0.1, port_value: 9901}}

stats_config:
  # These turn parts of the filter's metric names into Prometheus labels.
  stats_tags:
  - {tag_name: model, regex: '(model=\.=(.*?);\.;)'}
  - {tag_name: tenant, regex: '(tenant=\.=(.*?);\.;)'}
  - {tag_name: outcome, regex: '(outcome=\.=(.*?);\.;)'}
  - {tag_name: kind, regex: '(kind=\.=(.*?);\.;)'}
  - {tag_name: source, regex: '(source=\.=(.*?);\.;)'}
  - {tag_name: reason, regex: '(reason=\.=(.*?);\.;)'}

static_resources:
  listeners:
  - name: llm
    address: {socket_address: {address: 127.0.0.1, port_value: 8080}}
    filter_chains:
    - filters:
      - name: envoy.filters.network.http_connection_manager
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: llm
          # A reply that is not streamed is silent until it is complete, and so is a queued stream.
          stream_idle_timeout: 21600s
          # The time to send a request. Without it, a client could take those six hours over each byte.
          request_timeout: 300s
          # So that routes, access rules, the filter and the engine all read a path in the same way.
          normalize_path: true
          merge_slashes: true
          path_with_escaped_slashes_action: UNESCAPE_AND_FORWARD
          access_log:
          - name: envoy.access_loggers.file
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.access_loggers.file.v3.FileAccessLog
              path: /dev/stdout
              log_format:
                json_format:
                  start_time: "%START_TIME%"
                  method: "%REQ(:METHOD)%"
                  path: "%PATH(NQ)%"
                  response_code: "%RESPONSE_CODE%"
                  response_flags: "%RESPONSE_FLAGS%"
                  upstream_host: "%UPSTREAM_HOST%"
                  total_tokens: "%FILTER_STATE(wasm.toktally.total_tokens:PLAIN)%"
                  cost_micros: "%FILTER_STATE(wasm.toktally.cost_micros:PLAIN)%"
                  # The usage record. `toktally import` reads these lines.
                  toktally: "%FILTER_STATE(wasm.toktally:PLAIN)%"
          route_config:
            virtual_hosts:
            - name: llm
              domains: ["*"]
              routes:
              # Envoy applies no limit to a request that lacks the descriptor's header.
              - match: {prefix: /, headers: [{name: x-tenant, present_match: false}]}
                direct_response: {status: 401, body: {inline_string: "the x-tenant header is missing\n"}}
              - match: {prefix: /}
                # The default of 15 s would cut a stream that is still flowing.
                route: {cluster: vllm, timeout: 0s}
                typed_per_filter_config:
                  envoy.filters.http.ratelimit:
                    "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimitPerRoute
                    # Only here does hits_addend count. In the route's own rate_limits Envoy ignores it.
                    rate_limits:
                    # Before the request: is any budget left? Your authentication must set x-tenant, or clients can
                    # choose whose budget they spend.
                    - actions:
                      - request_headers: {header_name: x-tenant, descriptor_key: tenant}
                      hits_addend: {number: 0}
                    # After it, however it ended: charge its cost. For a budget of tokens, charge
                    # wasm.toktally.total_tokens.
                    - actions:
                      - request_headers: {header_name: x-tenant, descriptor_key: tenant}
                      hits_addend: {format: "%FILTER_STATE(wasm.toktally.cost_micros:PLAIN)%"}
                      apply_on_stream_done: true
          http_filters:
          - name: envoy.filters.http.ratelimit
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
              domain: llm
              # A charge that takes longer is lost. The default is 20 ms.
              timeout: 2s
              rate_limit_service:
                transport_api_version: V3
                grpc_service: {envoy_grpc: {cluster_name: rate-limit}}
          # Keep toktally last before the router: see "Position" in docs/envoy.md.
          - name: envoy.filters.http.wasm
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.wasm.v3.Wasm
              config:
                name: toktally
                failure_policy: FAIL_OPEN
                vm_config:
                  runtime: envoy.wasm.runtime.v8
                  code: {local: {filename: toktally_filter.wasm}}
                  # For discovery, if vLLM runs with --api-key.
                  environment_variables: {host_env_keys: [TOKTALLY_UPSTREAM_API_KEY]}
                configuration:
                  "@type": type.googleapis.com/google.protobuf.StringValue
                  value: |
                    {
                      "discovery": {"cluster": "vllm"},
                      "tenant": {"header": "x-tenant"},
                      "prices": {"*": {"input": 1, "output": 4}},
                      "models": {
                        "Qwen/Qwen3-8B": {"reasoning": {"parser": "qwen3"}}
                      }
                    }
          - name: envoy.filters.http.router
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router

  clusters:
  - name: vllm
    type: STRICT_DNS
    # The default of 1,024 would queue or refuse the streams beyond it.
    circuit_breakers:
      thresholds: [{max_connections: 16384, max_pending_requests: 16384, max_requests: 16384}]
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        common_http_protocol_options:
          # vLLM closes an idle connection after 5 s, and a request sent on it at that moment is lost.
          idle_timeout: 4s
          # Embeddings as `bytes` have a header that outgrows the default of 60 KiB at some 550 inputs.
          max_response_headers_kb: 8192
        explicit_http_config: {http_protocol_options: {}}
    load_assignment:
      cluster_name: vllm
      endpoints:
      - lb_endpoints:
        - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8000}}}

  - name: rate-limit
    type: STRICT_DNS
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        explicit_http_config: {http2_protocol_options: {}}
    load_assignment:
      cluster_name: rate-limit
      endpoints:
      - lb_endpoints:
        - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8081}}}
