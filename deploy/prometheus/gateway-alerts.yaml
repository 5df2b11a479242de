# Alerts on the Envoy filter, beside those of alerts.yaml.
groups:
  - name: toktally-gateway
    rules:
      # A filter that was never loaded has no metrics, so this names the Envoys that must have one. Put your job here.
      - record: toktally:gateway_workers
        expr: envoy_server_concurrency{job="llm-gateway"}

      - alert: ToktallyGatewayNotScraped
        expr: absent(toktally:gateway_workers)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No gateway is scraped under the job that gateway-alerts.yaml names.

      # Each worker has a VM, and so has the main thread. The half allows for the error of a rate.
      - alert: ToktallyFilterNotRunning
        expr: >-
          toktally:gateway_workers
          unless on (job, instance) rate(toktally_vm_seconds_total[2m]) > on (job, instance) toktally:gateway_workers + 0.5
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: >-
            Requests pass {{ $labels.instance }} unmetered. The filter's image was not pulled, its configuration was
            refused, or its VM has failed.

      - alert: ToktallyFilterWithoutMarkers
        expr: sum by (job, instance, model) (rate(toktally_requests_without_markers_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            The reasoning of {{ $labels.model }} is not counted from token ids. Check the discovery cluster's name and the
            engine's key. If the model does not think, give it the parser `none`.

      - alert: ToktallyAccessLogFailing
        expr: increase(envoy_filesystem_write_failed[15m]) > 0 and on (job, instance) toktally:gateway_workers
        labels: {severity: critical}
        annotations:
          summary: Records were lost, because {{ $labels.instance }} cannot write its access log.
