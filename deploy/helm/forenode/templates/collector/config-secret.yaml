# A Secret, because a receiver's URL is one. It is there even when empty, so that a first setting needs no new pod.
apiVersion: v1
kind: Secret
metadata:
  {{- include "forenode.metadata" (list . "config") | nindent 2 }}
type: Opaque
data:
  config.yaml: {{ .Values.config | default dict | toYaml | b64enc }}
