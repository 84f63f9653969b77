# The REST API. Apply rbac.yaml first, set the image and the hosts, and create the tokens:
#   openssl rand -hex 32 > tokens
#   kubectl -n windlass create secret generic windlass --from-file=tokens
# For Keystone, put armada.conf in that Secret and use --auth=keystone without --token-file.
apiVersion: apps/v1
kind: Deployment
metadata: {name: windlass, namespace: windlass}
spec:
  replicas: 1
  selector:
    matchLabels: {app: windlass}
  template:
    metadata:
      labels: {app: windlass}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8000", prometheus.io/path: /api/v1.0/metrics}
    spec:
      serviceAccountName: windlass
      # Longer than --drain-timeout, so that an apply is ended by Windlass and not killed.
      terminationGracePeriodSeconds: 3660
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532}
      containers:
        - name: windlass
          image: registry.example.com/windlass:0.1.0
          args:
            - serve
            - --listen=:8000
            - --auth=token
            - --token-file=/etc/armada/tokens
            - --allow-host=git.example.com
            - --drain-timeout=3600
          ports: [{name: http, containerPort: 8000}]
          readinessProbe:
            httpGet: {path: /api/v1.0/health, port: http}
          livenessProbe:
            httpGet: {path: /api/v1.0/health, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/armada, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: settings, secret: {secretName: windlass}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata: {name: windlass, namespace: windlass}
spec:
  selector: {app: windlass}
  ports: [{name: http, port: 8000, targetPort: http}]
