# Alerts about Forenode itself, which it cannot be trusted to send. Outside the chart, name the scrape job `forenode`.
# Each rule drops the pod's labels, so that a new pod does not make a new alert.
groups:
  - name: forenode
    rules:
      - alert: ForenodeDown
        expr: absent(forenode_build_info{job="forenode"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Forenode cannot be scraped, so its alerts may have stopped.
          description: Run `forenode status`. If that answers, Prometheus's page of targets says why the scrape fails.

      - alert: ForenodeSeesNoNodes
        expr: sum by (job, namespace) (forenode_nodes{job="forenode"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Forenode knows no node.
          description: No agent has reported and no Node is listed. Look at the agents' logs.

      - alert: ForenodeBlind
        expr: |-
          sum by (job, namespace) (forenode_nodes{job="forenode",health="unknown"})
            / sum by (job, namespace) (forenode_nodes{job="forenode"}) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Forenode cannot tell how {{ $value | humanizePercentage }} of the nodes are.
          description: Run `forenode status`, which says what cannot be seen on each and why.

      - alert: ForenodeSourceUnreadable
        expr: |-
          max by (job, namespace, code) (
            forenode_findings{job="forenode",node="",silenced="",code=~"control-plane-unreachable|watch-stale|platform-unreadable"}
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Forenode cannot read Kubernetes, GKE or BOSH ({{ $labels.code }}).
          description: Run `forenode status`, which has the error.

      - alert: ForenodeAlertsNotDelivered
        expr: |-
          max by (job, namespace, receiver) (forenode_alerts_pending{job="forenode"}) > 0
            and min by (job, namespace, receiver) (forenode_receiver_up{job="forenode"}) == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Forenode's alerts are not reaching {{ $labels.receiver }}.
          description: Run `forenode status` for the receiver's last error and for the trouble that nobody has been told of.

      - alert: ForenodeAlertsDropped
        expr: |-
          sum by (job, namespace, receiver) (
            increase(forenode_alert_deliveries_total{job="forenode",outcome="dropped"}[30m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: Forenode has given up alerts for {{ $labels.receiver }}.
          description: The page /alerts says which and why. After a fix, run `forenode alerts test`.

      - alert: ForenodeHeartbeatFailing
        expr: min by (job, namespace) (forenode_heartbeat_up{job="forenode"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Forenode cannot send its heartbeat.
          description: Run `forenode status`, which has the error.

      - alert: ForenodeConfigRefused
        expr: min by (job, namespace) (forenode_config_last_reload_successful{job="forenode"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Forenode has refused its new config, and would not start with it.
          description: The old one is still in use. Run `forenode status` for the key at fault.

      - alert: ForenodeStoreFailing
        expr: min by (job, namespace) (forenode_store_up{job="forenode"}) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Forenode cannot write to its store.
          description: Alerts still go out, but a restart would lose recent changes. Run `forenode status` for the error. If that shows none, a standby cannot take over, and its log says why.

      - alert: ForenodeTrustProblem
        expr: max by (job, namespace) (forenode_trust_problems{job="forenode"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A certificate or credential of Forenode needs attention.
          description: Agents may soon be unable to report. Run `forenode status`, which says what to renew or grant.
