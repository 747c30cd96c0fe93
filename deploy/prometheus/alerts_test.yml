# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: losing one server warns, and losing the last pages
    interval: 1m
    input_series:
      - {series: 'up{job="leasefence", instance="a"}', values: 1 0x20}
      - {series: 'up{job="leasefence", instance="b"}', values: 1x9 0x10}
    alert_rule_test:
      - {alertname: LeasefenceServerDown, eval_time: 5m, exp_alerts: []}
      - alertname: LeasefenceServerDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, job: leasefence, instance: a}
            exp_annotations:
              summary: a does not answer.
      - {alertname: LeasefenceDown, eval_time: 10m, exp_alerts: []}
      - alertname: LeasefenceDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No server answers, so agents can neither take nor renew leases.

  - name: servers that vanish from discovery page too
    interval: 1m
    input_series:
      - {series: 'up{job="leasefence", instance="a"}', values: 1 1 stale}
    alert_rule_test:
      - {alertname: LeasefenceDown, eval_time: 1m, exp_alerts: []}
      - alertname: LeasefenceDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No server answers, so agents can neither take nor renew leases.

  - name: a short store outage passes, and a long one pages
    interval: 1m
    input_series:
      - {series: 'leasefence_store_up{job="leasefence", instance="a"}', values: 1 0 1 0x5}
    alert_rule_test:
      - {alertname: LeasefenceStoreDown, eval_time: 1m, exp_alerts: []}
      - alertname: LeasefenceStoreDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: leasefence, instance: a}
            exp_annotations:
              summary: a cannot record a grant. Its log has the cause.

  - name: a loss under a server that has long been running
    interval: 1m
    input_series:
      - {series: 'leasefence_resets_total{job="leasefence", instance="a"}', values: 0x40 1x40}
      - {series: 'process_start_time_seconds{job="leasefence", instance="a"}', values: 0x81}
    alert_rule_test:
      - {alertname: LeasefenceDataLost, eval_time: 40m, exp_alerts: []}
      - alertname: LeasefenceDataLost
        eval_time: 42m
        exp_alerts:
          - exp_labels: {severity: critical, job: leasefence}
            exp_annotations:
              summary: The store lost data. Run leasefence floor --from-resources in each project.
      - {alertname: LeasefenceDataLost, eval_time: 75m, exp_alerts: []}

  - name: a loss found before the first scrape
    interval: 1m
    input_series:
      - {series: 'leasefence_resets_total{job="leasefence", instance="a"}', values: _x10 1x40}
      - {series: 'process_start_time_seconds{job="leasefence", instance="a"}', values: _x10 590x40}
    alert_rule_test:
      - alertname: LeasefenceDataLost
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, job: leasefence}
            exp_annotations:
              summary: The store lost data. Run leasefence floor --from-resources in each project.
      - {alertname: LeasefenceDataLost, eval_time: 45m, exp_alerts: []}

  - name: a weak setting is one alert however many servers see it
    interval: 1m
    input_series:
      - {series: 'leasefence_store_warnings{job="leasefence", instance="a"}', values: 0x9 1x10}
      - {series: 'leasefence_store_warnings{job="leasefence", instance="b"}', values: 0x9 1x10}
    alert_rule_test:
      - {alertname: LeasefenceStoreNotDurable, eval_time: 14m, exp_alerts: []}
      - alertname: LeasefenceStoreNotDurable
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: leasefence}
            exp_annotations:
              summary: A store setting weakens a promise. /readyz names it and the remedy.

  - name: one burst of errors passes, and a steady run warns
    interval: 1m
    input_series:
      - {series: 'leasefence_store_errors_total{job="leasefence", instance="a"}', values: 0+1x20}
      - {series: 'leasefence_store_errors_total{job="leasefence", instance="b"}', values: 0 0 50x20}
    alert_rule_test:
      - {alertname: LeasefenceStoreErrors, eval_time: 5m, exp_alerts: []}
      - alertname: LeasefenceStoreErrors
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: warning, job: leasefence, instance: a}
            exp_annotations:
              summary: The store keeps failing operations of a.

  - name: one slow operation in 200 passes, and one in ten warns
    interval: 1m
    input_series:
      - {series: 'leasefence_store_duration_seconds_bucket{job="leasefence", instance="a", le="0.25"}', values: 0+199x20 4160+180x20}
      - {series: 'leasefence_store_duration_seconds_bucket{job="leasefence", instance="a", le="0.5"}', values: 0+200x41}
      - {series: 'leasefence_store_duration_seconds_bucket{job="leasefence", instance="a", le="+Inf"}', values: 0+200x41}
    alert_rule_test:
      - {alertname: LeasefenceStoreSlow, eval_time: 20m, exp_alerts: []}
      - alertname: LeasefenceStoreSlow
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: leasefence}
            exp_annotations:
              summary: Over 1% of store operations take more than 250 ms. Look at the disk's fsync time.

  - name: only lasting overload warns
    interval: 1m
    input_series:
      - {series: 'leasefence_refusals_total{job="leasefence", instance="a", code="OVERLOADED"}', values: 0 9x10 10+1x10}
      - {series: 'leasefence_refusals_total{job="leasefence", instance="a", code="HELD"}', values: 0+50x22}
    alert_rule_test:
      - {alertname: LeasefenceOverloaded, eval_time: 7m, exp_alerts: []}
      - alertname: LeasefenceOverloaded
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: leasefence}
            exp_annotations:
              summary: Requests keep being refused at a limit. Each refusal names the setting.

  - name: one refusal informs, and a retry loop warns
    interval: 1m
    input_series:
      - {series: 'leasefence_fenced_total{job="leasefence", instance="a", reason="superseded"}', values: 0 0 1x30}
      - {series: 'leasefence_fenced_total{job="leasefence", instance="a", reason="unread"}', values: 0x14 10+10x10}
    alert_rule_test:
      - alertname: LeasefenceAgentFenced
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: info, job: leasefence, reason: superseded}
            exp_annotations:
              summary: An agent was FENCED (superseded). leasefence timeline shows what happened.
      - {alertname: LeasefenceFencedRepeatedly, eval_time: 10m, exp_alerts: []}
      - {alertname: LeasefenceAgentFenced, eval_time: 20m, exp_alerts: []}
      - alertname: LeasefenceFencedRepeatedly
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: leasefence}
            exp_annotations:
              summary: Over 20 FENCED refusals in 10 minutes. An agent may be retrying instead of re-planning.

  - name: lapses count against grants
    interval: 1m
    input_series:
      - {series: 'leasefence_grants_total{job="leasefence", instance="a"}', values: 0+20x60 1202+2x60}
      - {series: 'leasefence_lapses_total{job="leasefence", instance="a"}', values: 0+1x121}
    alert_rule_test:
      - {alertname: LeasefenceLeasesLapsing, eval_time: 60m, exp_alerts: []}
      - alertname: LeasefenceLeasesLapsing
        eval_time: 120m
        exp_alerts:
          - exp_labels: {severity: warning, job: leasefence}
            exp_annotations:
              summary: More than one lease in ten lapses. leasefence stats shows which TTL would fit.

  - name: a few lapses on a quiet day pass
    interval: 1m
    input_series:
      - {series: 'leasefence_grants_total{job="leasefence", instance="a"}', values: 0 2x60}
      - {series: 'leasefence_lapses_total{job="leasefence", instance="a"}', values: 0 2x60}
    alert_rule_test:
      - {alertname: LeasefenceLeasesLapsing, eval_time: 30m, exp_alerts: []}

  - name: a line that empties now and then passes
    interval: 1m
    input_series:
      - {series: 'leasefence_waiters{job="leasefence", instance="a", lease_namespace="shop"}', values: 2x40}
      - {series: 'leasefence_waiters{job="leasefence", instance="a", lease_namespace="blog"}', values: 2x15 0 2x25}
    alert_rule_test:
      - {alertname: LeasefenceLongLine, eval_time: 29m, exp_alerts: []}
      - alertname: LeasefenceLongLine
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, job: leasefence, lease_namespace: shop}
            exp_annotations:
              summary: The queue in shop has not emptied for 30 minutes.

  - name: a mistyped key passes, and a stream of them warns
    interval: 1m
    input_series:
      - {series: 'leasefence_refusals_total{job="leasefence", instance="a", code="UNAUTHORIZED"}', values: 0 3x10 10+10x10}
    alert_rule_test:
      - {alertname: LeasefenceKeysRefused, eval_time: 9m, exp_alerts: []}
      - alertname: LeasefenceKeysRefused
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, job: leasefence}
            exp_annotations:
              summary: Over 20 requests in 10 minutes had a missing or unknown API key.
