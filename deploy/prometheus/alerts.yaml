# Alerts on toktally's budgets. List this file under `rule_files` in prometheus.yml.
groups:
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
