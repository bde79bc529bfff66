{{- if and .Values.persistence.enabled (not .Values.persistence.existingClaim) (not (include "forenode.databaseSecret" .)) -}}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "forenode.metadata" (list . "collector") | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.persistence.storageClass }}
  storageClassName: {{ ternary "" . (eq . "-") | quote }}
  {{- else }}
  {{- include "forenode.requireDefaultStorageClass" . }}
  {{- end }}
  resources:
    requests:
      storage: {{ .Values.persistence.size }}
{{- end }}
