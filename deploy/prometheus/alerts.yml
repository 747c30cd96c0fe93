# Each deployment, which is the servers that share one store, is taken to be one
# scrape job. The first two rules expect it to be named leasefence.
groups:
  - name: leasefence-service
    rules:
      - alert: LeasefenceDown
        expr: absent(up{job="leasefence"} == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No server answers, so agents can neither take nor renew leases.

      - alert: LeasefenceServerDown
        expr: up{job="leasefence"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      - alert: LeasefenceStoreDown
        expr: leasefence_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot record a grant. Its log has the cause."

      # increase() misses a loss that a server finds before its first scrape.
      - alert: LeasefenceDataLost
        expr: |
          sum by (job) (
            increase(leasefence_resets_total[30m]) > 0
            or (leasefence_resets_total > 0 and time() - process_start_time_seconds < 1800)
          )
        labels: {severity: critical}
        annotations:
          summary: The store lost data. Run leasefence floor --from-resources in each project.

      - alert: LeasefenceStoreNotDurable
        expr: max by (job) (leasefence_store_warnings) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A store setting weakens a promise. /readyz names it and the remedy.

      - alert: LeasefenceStoreErrors
        expr: increase(leasefence_store_errors_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The store keeps failing operations of {{ $labels.instance }}."

      - alert: LeasefenceStoreSlow
        expr: histogram_quantile(0.99, sum by (job, le) (rate(leasefence_store_duration_seconds_bucket[5m]))) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of store operations take more than 250 ms. Look at the disk's fsync time.

      - alert: LeasefenceOverloaded
        expr: sum by (job) (increase(leasefence_refusals_total{code="OVERLOADED"}[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Requests keep being refused at a limit. Each refusal names the setting.

  - name: leasefence-agents
    rules:
      # An unread refusal only follows another one.
      - alert: LeasefenceAgentFenced
        expr: sum by (job, reason) (increase(leasefence_fenced_total{reason!="unread"}[10m])) > 0
        labels: {severity: info}
        annotations:
          summary: "An agent was FENCED ({{ $labels.reason }}). leasefence timeline shows what happened."

      - alert: LeasefenceFencedRepeatedly
        expr: sum by (job) (increase(leasefence_fenced_total[10m])) > 20
        labels: {severity: warning}
        annotations:
          summary: Over 20 FENCED refusals in 10 minutes. An agent may be retrying instead of re-planning.

      - alert: LeasefenceLeasesLapsing
        expr: |
          sum by (job) (increase(leasefence_lapses_total[1h])) > 5
          > 0.1 * sum by (job) (increase(leasefence_grants_total[1h]))
        labels: {severity: warning}
        annotations:
          summary: More than one lease in ten lapses. leasefence stats shows which TTL would fit.

      - alert: LeasefenceLongLine
        expr: max by (job, lease_namespace) (leasefence_waiters) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The queue in {{ $labels.lease_namespace }} has not emptied for 30 minutes."

      - alert: LeasefenceKeysRefused
        expr: sum by (job) (increase(leasefence_refusals_total{code="UNAUTHORIZED"}[10m])) > 20
        labels: {severity: warning}
        annotations:
          summary: Over 20 requests in 10 minutes had a missing or unknown API key.
