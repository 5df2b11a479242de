# Alerts on toktally. List this file under `rule_files` in prometheus.yml, and with Envoy gateway-alerts.yaml too.
groups:
  - name: toktally-records
    rules:
      - alert: ToktallyRecordsLost
        expr: >-
          increase(toktally_ledger_dropped_records_total[15m]) > 0
          or increase(toktally_shipping_rejected_records_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ if $labels.sink }}The sink {{ $labels.sink }} has refused records, which stay in the ledger.
            {{- else }}Records were dropped, because the ledger's disk takes no writes.{{ end }}

      - alert: ToktallyRecordsLagging
        expr: toktally_ledger_lag_seconds > 60 or toktally_shipping_lag_seconds > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Records have waited {{ $value | humanizeDuration }} for {{ or $labels.sink "the ledger" }}.

      - alert: ToktallyColumnsMissing
        expr: toktally_shipping_missing_columns > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The ClickHouse table lacks columns. The sidecar's log has the statement that adds them.

      # Over 5% in the last hour, and over twice the share of the day before, if there was traffic then.
      - alert: ToktallyEstimatesRising
        expr: >-
          sum by (model) (rate(toktally_tokens_total{kind=~"prompt|completion", source="estimate"}[1h]))
          / sum by (model) (rate(toktally_tokens_total{kind=~"prompt|completion"}[1h])) > 0.05
          unless
          sum by (model) (rate(toktally_tokens_total{kind=~"prompt|completion", source="estimate"}[1h]))
          / sum by (model) (rate(toktally_tokens_total{kind=~"prompt|completion"}[1h]))
          <= 2 * sum by (model) (rate(toktally_tokens_total{kind=~"prompt|completion", source="estimate"}[1d] offset 1h))
          / sum by (model) (rate(toktally_tokens_total{kind=~"prompt|completion"}[1d] offset 1h))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of the tokens of {{ $labels.model }} are estimates.
            `toktally doctor` says what the engine does not report.

  - name: toktally-budgets
    rules:
      - alert: ToktallyBudgetNearlyUsedUp
        expr: toktally_budget_used_ratio >= 0.8 < 1
        labels: {severity: info}
        annotations:
          summary: >-
            A {{ $labels.per }} has spent {{ $value | humanizePercentage }} of this {{ $labels.period }}'s budget.
            `toktally budgets` says which.

      - alert: ToktallyBudgetUsedUp
        expr: toktally_budget_exhausted_names > 0
        labels: {severity: warning}
        annotations:
          summary: >-
            This {{ $labels.period }}'s budget per {{ $labels.per }} is used up for {{ $value }} of them, and the action
            is to {{ $labels.action }}. `toktally budgets` says which.

      - alert: ToktallyBudgetsNotEnforced
        expr: toktally_budget_spending_unknown + toktally_budget_names_full > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Some spending is not counted, because the ledger is failing or there are too many names.
