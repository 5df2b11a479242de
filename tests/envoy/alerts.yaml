# Cases for `promtool test rules`.
rule_files: [../../deploy/prometheus/gateway-alerts.yaml]
tests:
  # `unloaded` never had the filter, `crashed` loses one of three VMs in minute 10, and the mesh's proxy needs none.
  - interval: 1m
    input_series:
      - {series: 'envoy_server_concurrency{job="llm-gateway", instance="well"}', values: 2x20}
      - {series: 'toktally_vm_seconds_total{job="llm-gateway", instance="well"}', values: 0+180x20}
      - {series: 'envoy_server_concurrency{job="llm-gateway", instance="unloaded"}', values: 2x20}
      - {series: 'envoy_server_concurrency{job="llm-gateway", instance="crashed"}', values: 2x20}
      - {series: 'toktally_vm_seconds_total{job="llm-gateway", instance="crashed"}', values: 0+180x9 1800+120x10}
      - {series: 'envoy_server_concurrency{job="mesh", instance="other"}', values: 2x20}
    alert_rule_test:
      - {eval_time: 20m, alertname: ToktallyGatewayNotScraped}
      - eval_time: 10m
        alertname: ToktallyFilterNotRunning
        exp_alerts:
          - &unloaded
            exp_labels: {severity: critical, job: llm-gateway, instance: unloaded}
            exp_annotations:
              summary: >-
                Requests pass unloaded unmetered. The filter's image was not pulled, its configuration was refused, or its
                VM has failed.
      - eval_time: 20m
        alertname: ToktallyFilterNotRunning
        exp_alerts:
          - *unloaded
          - exp_labels: {severity: critical, job: llm-gateway, instance: crashed}
            exp_annotations:
              summary: >-
                Requests pass crashed unmetered. The filter's image was not pulled, its configuration was refused, or its
                VM has failed.

  - interval: 1m
    input_series:
      - {series: 'envoy_server_concurrency{job="another-name", instance="a"}', values: 2x20}
    alert_rule_test:
      - eval_time: 11m
        alertname: ToktallyGatewayNotScraped
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: No gateway is scraped under the job that gateway-alerts.yaml names.}

  # `learned` lacked its markers only until discovery ended.
  - interval: 1m
    input_series:
      - {series: 'toktally_requests_without_markers_total{model="learned"}', values: 0 4x20}
      - {series: 'toktally_requests_without_markers_total{model="lost", tenant="a"}', values: 0+4x20}
      - {series: 'envoy_server_concurrency{job="llm-gateway", instance="a"}', values: 2x20}
      - {series: 'envoy_filesystem_write_failed{job="llm-gateway", instance="a"}', values: 0x9 1x10}
      - {series: 'envoy_filesystem_write_failed{job="mesh", instance="other"}', values: 0+1x20}
    alert_rule_test:
      - eval_time: 12m
        alertname: ToktallyFilterWithoutMarkers
        exp_alerts:
          - exp_labels: {severity: warning, model: lost}
            exp_annotations:
              summary: >-
                The reasoning of lost is not counted from token ids. Check the discovery cluster's name and the engine's
                key. If the model does not think, give it the parser `none`.
      - {eval_time: 9m, alertname: ToktallyAccessLogFailing}
      - eval_time: 10m
        alertname: ToktallyAccessLogFailing
        exp_alerts:
          - exp_labels: {severity: critical, job: llm-gateway, instance: a}
            exp_annotations: {summary: "Records were lost, because a cannot write its access log."}
