{{- define "job" }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .name }}
  annotations: {{ toJson (dict "helm.sh/hook" .events "helm.sh/hook-weight" .weight | merge (.more | default dict)) }}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers: [{name: job, image: job}]
{{- end }}
{{- $policy := "helm.sh/hook-delete-policy" }}
{{- template "job" dict "name" "migrate" "events" "post-install,pre-upgrade" "weight" "10" }}
{{- template "job" dict "name" "backup" "events" "pre-upgrade, pre-rollback, pre-delete" "weight" "9" "more" (dict $policy "hook-succeeded") }}
{{- template "job" dict "name" "smoke" "events" "post-upgrade" "weight" "x" "more" (dict $policy "before-hook-creation,hook-failed") }}
---
apiVersion: v1
kind: Pod
metadata:
  name: announce
  annotations: {helm.sh/hook: "post-install,post-upgrade,post-rollback,post-delete", helm.sh/hook-weight: "-1"}
spec:
  restartPolicy: Never
  containers: [{name: job, image: job}]
---
# It has the weight and the name of a Job, so its kind puts it first.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: backup
  annotations:
    helm.sh/hook: pre-upgrade,pre-delete
    helm.sh/hook-weight: "9"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
---
apiVersion: v1
kind: Secret
metadata:
  name: key
  annotations: {helm.sh/hook: pre-install}
stringData: {key: {{ randAlphaNum 20 | quote }}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: jobs}
# The second version changes no object.
data: {isLate: "{{ semverCompare ">=1.2" .Chart.Version }}"}
