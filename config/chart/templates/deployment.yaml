apiVersion: apps/v1
kind: Deployment
{{ include "replicator.metadata" . }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "replicator.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "replicator.labels" (list . .Values.podLabels) | nindent 8 }}
      {{- $annotations := deepCopy (.Values.podAnnotations | default dict) }}
      {{- /* The controller looks this API up once, so its pods must roll when it comes or changes. */}}
      {{- with include "replicator.mutatingApiVersion" . }}
      {{- $_ := set $annotations "tenant-replicator.dev/mutating-policy" . }}
      {{- end }}
      {{- with $annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "replicator.podBasics" . | nindent 6 }}
      containers:
        - name: controller
          {{- include "replicator.containerBasics" . | nindent 10 }}
          args:
            - run
            - --leader-elect
            - --api-group={{ include "replicator.apiGroup" . }}
            {{- $limit := .Values.pruneLimit }}
            {{- if kindIs "string" $limit | ternary $limit (not (kindIs "invalid" $limit)) }}
            - --prune-limit={{ kindIs "string" $limit | ternary $limit (int $limit) }}
            {{- end }}
            - --pull-secret-policy={{ include "replicator.name" . }}-attach
            {{- with .Values.namespaces }}
            - --namespaces={{ join "," . }}
            {{- end }}
            {{- $mounts := .Values.extraVolumeMounts | default list }}
            {{- $volumes := .Values.extraVolumes | default list }}
            {{- range $at, $cluster := .Values.sourceClusters }}
            {{- $volume := printf "source-cluster-%d" $at }}
            {{- $folder := printf "/etc/source-clusters/%s" .name }}
            - {{ printf "--source-cluster=%s=%s/%s" .name $folder (.key | default "kubeconfig") | quote }}
            {{- /* Optional, so that a Secret which is missing stops only the resources that need it. */}}
            {{- $volumes = append $volumes (dict "name" $volume "secret" (dict "secretName" .secret "optional" true)) }}
            {{- $mounts = append $mounts (dict "name" $volume "mountPath" $folder "readOnly" true) }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: SERVICE_ACCOUNT
              valueFrom:
                fieldRef:
                  fieldPath: spec.serviceAccountName
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: http
              containerPort: 8080
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 5
            timeoutSeconds: 5
          {{- with $mounts }}
          volumeMounts: {{ toJson . }}
          {{- end }}
      {{- with $volumes }}
      volumes: {{ toJson . }}
      {{- end }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "replicator.selector" . | nindent 14 }}
        {{- end }}
      {{- with .Values.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
