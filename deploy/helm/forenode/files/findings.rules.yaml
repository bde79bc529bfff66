# Forenode's findings as Prometheus alerts, with their own severity. Outside the chart, name the scrape job `forenode`.
groups:
  - name: forenode-findings
    rules:
      # There is no `for`, since Forenode has already waited. While it cannot be scraped, what was firing stays so:
      # otherwise each of its restarts would resolve every alert and page again.
      - alert: ForenodeFinding
        expr: |-
          group by (job, namespace, node, code, severity) (
            forenode_findings{job="forenode",severity!="info",silenced=""}
            or (ALERTS{job="forenode",alertname="ForenodeFinding"} unless on () forenode_build_info{job="forenode"})
          )
        annotations:
          summary: '{{ $labels.code }} on {{ or $labels.node "the cluster" }}.'
          description: Run `forenode status{{ with $labels.node }} {{ . }}{{ end }}` for the evidence and the remedy.

      - alert: ForenodeTooManyFindings
        expr: max by (job, namespace, severity) (forenode_findings_omitted{job="forenode",severity!="info"}) > 0
        annotations:
          summary: '{{ $value }} more findings are too many to have an alert each.'
          description: Run `forenode status` for all of them.
