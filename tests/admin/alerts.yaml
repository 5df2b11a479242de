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
