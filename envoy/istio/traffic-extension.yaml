# toktally on an Istio gateway, for Istio 1.30 and later. Apply this or wasm-plugin.yaml, not both.
apiVersion: extensions.istio.io/v1alpha1
kind: TrafficExtension
metadata:
  name: toktally
  namespace: llm
spec:
  targetRefs:
  - {group: gateway.networking.k8s.io, kind: Gateway, name: llm}
  # No phase: that puts the filter after authentication and authorisation. See "Position" in docs/envoy.md.
  wasm:
    url: oci://registry.example.com/toktally-filter:0.1.0
    failStrategy: FAIL_OPEN
    pluginConfig:
      models:
        Qwen/Qwen3-8B:
          reasoning: {parser: qwen3}
      discovery:
        models:
          Qwen/Qwen3-8B: {cluster: "outbound|8000||qwen.llm.svc.cluster.local"}
