# toktally on one route of an Envoy Gateway.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyExtensionPolicy
metadata:
  name: toktally
  namespace: llm
spec:
  targetRefs:
  - {group: gateway.networking.k8s.io, kind: HTTPRoute, name: qwen}
  wasm:
  - name: toktally
    code:
      type: Image
      image: {url: "registry.example.com/toktally-filter:0.1.0"}
    # If the image cannot be pulled or this policy is invalid, requests pass unmetered: see
    # deploy/prometheus/gateway-alerts.yaml. With `false` they get a 500.
    failOpen: true
    # `toktally doctor --upstream URL --print envoy` writes this for your model.
    config:
      models:
        Qwen/Qwen3-8B:
          engine: vllm
          reasoning:
            parser: qwen3
            token_ids: {"<think>": 151667, "</think>": 151668, "<tool_call>": 151657}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: qwen
  namespace: llm
spec:
  parentRefs:
  - name: llm
  rules:
  - backendRefs:
    - {name: qwen, port: 8000}
    # The default of 15 s would cut a stream that is still flowing.
    timeouts: {request: 0s}
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: BackendTrafficPolicy
metadata:
  name: qwen
  namespace: llm
spec:
  targetRefs:
  - {group: gateway.networking.k8s.io, kind: HTTPRoute, name: qwen}
  # The default of 1,024 would queue or refuse the streams beyond it.
  circuitBreaker: {maxConnections: 16384, maxPendingRequests: 16384, maxParallelRequests: 16384}
  timeout:
    # vLLM closes an idle connection after 5 s, and a request sent on it at that moment is lost.
    http: {connectionIdleTimeout: 4s}
---
# So that routes, access rules, the filter and the engine all read a path in the same way. A gateway takes one such
# policy: if yours has one, add `path` to that.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: ClientTrafficPolicy
metadata:
  name: llm
  namespace: llm
spec:
  targetRefs:
  - {group: gateway.networking.k8s.io, kind: Gateway, name: llm}
  path: {escapedSlashesAction: UnescapeAndForward, disableMergeSlashes: false}
