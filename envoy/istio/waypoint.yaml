# toktally on the waypoint of one service, in Istio's ambient mode.
apiVersion: extensions.istio.io/v1alpha1
kind: WasmPlugin
metadata:
  name: toktally-waypoint
  namespace: llm
spec:
  targetRefs:
  - {group: "", kind: Service, name: qwen}
  url: oci://registry.example.com/toktally-filter:0.1.0
  failStrategy: FAIL_OPEN
  pluginConfig:
    models:
      Qwen/Qwen3-8B:
        reasoning: {parser: qwen3}
    discovery:
      models:
        # A waypoint has no `outbound|...` cluster for the services that it stands in front of.
        Qwen/Qwen3-8B: {cluster: "inbound-vip|8000|http|qwen.llm.svc.cluster.local"}
