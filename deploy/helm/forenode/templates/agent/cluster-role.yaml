{{- if include "forenode.readsKubelet" . -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "forenode.name" . }}-agent
  {{- include "forenode.labels" (list . "agent") | nindent 2 }}
rules:
  # Never nodes/proxy, which allows running commands in containers.
  - apiGroups: [""]
    resources: [nodes/metrics, nodes/stats, nodes/healthz, nodes/configz]
    verbs: [get]
{{- end }}
