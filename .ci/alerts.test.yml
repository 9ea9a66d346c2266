# Unit tests of the alert rules in docs/monitoring.md, which .ci/run extracts beside this file.
rule_files: [assess-alerts.yml]
tests:
  - interval: 1m
    input_series:
      - series: 'assess_classes{surface="gate", direction="looser", status="open"}'
        values: "0 0 1"
      - series: 'assess_classes{surface="gate", direction="stricter", status="open"}'
        values: "3 3 3"
      - series: 'assess_classes{surface="worker", direction="changed", status="regressed"}'
        values: "0 0 1"
      - series: 'assess_last_comparison_timestamp_seconds{log="assess.db"}'
        values: "0 0 0"
      - series: 'assess_max_silence_seconds{log="assess.db"}'
        values: "90 90 90"
    alert_rule_test:
      - { eval_time: 1m, alertname: AssessLooserClass }
      - { eval_time: 1m, alertname: AssessRegression }
      - { eval_time: 1m, alertname: AssessSilent }
      - eval_time: 2m
        alertname: AssessLooserClass
        exp_alerts:
          - exp_labels: { surface: gate, direction: looser, status: open }
            exp_annotations: { summary: The assessment allows what the old gate check refuses }
      - eval_time: 2m
        alertname: AssessRegression
        exp_alerts:
          - exp_labels: { surface: worker, direction: changed, status: regressed }
            exp_annotations: { summary: A resolved divergence is back on worker }
      - eval_time: 2m
        alertname: AssessSilent
        exp_alerts:
          - exp_labels: { log: assess.db }
            exp_annotations: { summary: Nothing has been compared in assess.db for longer than max_silence }
