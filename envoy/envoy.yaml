# Envoy with toktally in front of vLLM on port 8000. Run it in the folder that holds toktally_filter.wasm:
#   envoy -c envoy.yaml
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
                  # The usage record. `toktally import` reads these lines.
                  toktally: "%FILTER_STATE(wasm.toktally:PLAIN)%"
          route_config:
            virtual_hosts:
            - name: llm
              domains: ["*"]
              routes:
              - match: {prefix: /}
                # The default of 15 s would cut a stream that is still flowing.
                route: {cluster: vllm, timeout: 0s}
          http_filters:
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
