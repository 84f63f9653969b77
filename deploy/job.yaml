# One apply. Apply rbac.yaml first, set the image, and store the documents:
#   kubectl -n windlass create secret generic windlass-site --from-file=site.yaml
#   kubectl create -f job.yaml
apiVersion: batch/v1
kind: Job
metadata: {generateName: windlass-apply-, namespace: windlass}
spec:
  # A failed rollout is for someone to look at.
  backoffLimit: 0
  template:
    metadata:
      labels: {app: windlass-apply}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9090"}
    spec:
      serviceAccountName: windlass
      restartPolicy: Never
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532}
      containers:
        - name: windlass
          image: registry.example.com/windlass:0.1.0
          args: [apply, /site, "--metrics-listen=:9090", --metrics-linger=60]
          ports: [{name: metrics, containerPort: 9090}]
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: site, mountPath: /site, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: site, secret: {secretName: windlass-site}}
        - {name: tmp, emptyDir: {}}
