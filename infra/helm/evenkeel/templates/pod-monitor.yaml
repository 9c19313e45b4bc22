{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: evenkeel
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "evenkeel.labels" . | nindent 4 }}
    {{- range $name, $value := .Values.podMonitor.labels }}
    {{ quote $name }}: {{ include "evenkeel.text" $value }}
    {{- end }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: evenkeel
  podMetricsEndpoints:
    - port: http
{{- end }}
