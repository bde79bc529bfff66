# For a collector with several replicas. Each of them must be a target of the job.
groups:
  - name: forenode-standby
    rules:
      - alert: ForenodeNoStandby
        expr: count by (job, namespace) (forenode_leader{job="forenode"}) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Forenode has one replica left, and nothing would report the loss of its node.
          description: Describe the collector's pods to see why the others do not run.
