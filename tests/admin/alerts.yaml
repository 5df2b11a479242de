# Cases for `promtool test rules`.
rule_files: [../../deploy/prometheus/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - series: toktally_budget_used_ratio{budget="0", per="user", period="month", action="refuse"}
        values: 0.79 0.85 1.02 0
      - series: toktally_budget_exhausted_names{budget="0", per="user", period="month", action="refuse"}
        values: 0 0 2 0
    alert_rule_test:
      - {eval_time: 0m, alertname: ToktallyBudgetNearlyUsedUp}
      - eval_time: 1m
        alertname: ToktallyBudgetNearlyUsedUp
        exp_alerts:
          - exp_labels: {severity: info, budget: "0", per: user, period: month, action: refuse}
            exp_annotations:
              summary: A user has spent 85% of this month's budget. `toktally budgets` says which.
      - {eval_time: 1m, alertname: ToktallyBudgetUsedUp}
      - {eval_time: 2m, alertname: ToktallyBudgetNearlyUsedUp}
      - eval_time: 2m
        alertname: ToktallyBudgetUsedUp
        exp_alerts:
          - exp_labels: {severity: warning, budget: "0", per: user, period: month, action: refuse}
            exp_annotations:
              summary: >-
                This month's budget per user is used up for 2 of them, and the action is to refuse.
                `toktally budgets` says which.
      - {eval_time: 3m, alertname: ToktallyBudgetUsedUp}

  - interval: 1m
    input_series:
      - {series: toktally_budget_spending_unknown, values: 1 0 1 1 1 0 0 0 0}
      - {series: toktally_budget_names_full, values: 0 0 0 0 0 0 1 1 1}
    alert_rule_test:
      - {eval_time: 3m, alertname: ToktallyBudgetsNotEnforced}
      - eval_time: 4m
        alertname: ToktallyBudgetsNotEnforced
        exp_alerts: &not-enforced
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Some spending is not counted, because the ledger is failing or there are too many names.
      - {eval_time: 5m, alertname: ToktallyBudgetsNotEnforced}
      - {eval_time: 8m, alertname: ToktallyBudgetsNotEnforced, exp_alerts: *not-enforced}

  - interval: 1m
    input_series:
      - {series: toktally_ledger_dropped_records_total, values: 0x4 3x30}
      - {series: 'toktally_shipping_rejected_records_total{sink="otlp"}', values: 0x24 1x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: ToktallyRecordsLost}
      - eval_time: 5m
        alertname: ToktallyRecordsLost
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Records were dropped, because the ledger's disk takes no writes."}
      - eval_time: 25m
        alertname: ToktallyRecordsLost
        exp_alerts:
          - exp_labels: {severity: critical, sink: otlp}
            exp_annotations: {summary: "The sink otlp has refused records, which stay in the ledger."}

  - interval: 1m
    input_series:
      - {series: toktally_ledger_lag_seconds, values: 1x9 120x9 1x20}
      - {series: 'toktally_shipping_lag_seconds{sink="clickhouse"}', values: 0+60x40}
      - {series: 'toktally_shipping_missing_columns{sink="clickhouse"}', values: 0 2x20}
    alert_rule_test:
      - {eval_time: 14m, alertname: ToktallyRecordsLagging}
      - eval_time: 15m
        alertname: ToktallyRecordsLagging
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: Records have waited 2m 0s for the ledger.}
      - eval_time: 30m
        alertname: ToktallyRecordsLagging
        exp_alerts:
          - exp_labels: {severity: warning, sink: clickhouse}
            exp_annotations: {summary: Records have waited 30m 0s for clickhouse.}
      - {eval_time: 15m, alertname: ToktallyColumnsMissing}
      - eval_time: 16m
        alertname: ToktallyColumnsMissing
        exp_alerts:
          - exp_labels: {severity: warning, sink: clickhouse}
            exp_annotations: {summary: "The ClickHouse table lacks columns. The sidecar's log has the statement that adds them."}

  # `steady` has always had a fifth of estimates, `few` stays under the floor, and `rising` had none until minute 180.
  - interval: 1m
    input_series:
      - {series: 'toktally_tokens_total{model="steady", kind="prompt", source="engine"}', values: 0+80x250}
      - {series: 'toktally_tokens_total{model="steady", kind="prompt", source="estimate"}', values: 0+20x250}
      - {series: 'toktally_tokens_total{model="few", kind="prompt", source="engine"}', values: 0+99x250}
      - {series: 'toktally_tokens_total{model="few", kind="prompt", source="estimate"}', values: 0x179 0+1x70}
      - {series: 'toktally_tokens_total{model="rising", kind="prompt", source="engine"}', values: 0+80x250}
      - {series: 'toktally_tokens_total{model="rising", kind="prompt", source="estimate"}', values: 0x179 0+20x70}
    alert_rule_test:
      - {eval_time: 180m, alertname: ToktallyEstimatesRising}
      - eval_time: 245m
        alertname: ToktallyEstimatesRising
        exp_alerts:
          - exp_labels: {severity: warning, model: rising}
            exp_annotations:
              summary: 20% of the tokens of rising are estimates. `toktally doctor` says what the engine does not report.
