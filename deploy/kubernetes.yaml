# Two servers, and GPU workers that scale on the queue's depth. docs/deploying.md says what must exist beforehand.
apiVersion: apps/v1
kind: Deployment
metadata: { name: warpdiff-server }
spec:
  replicas: 2
  selector: { matchLabels: { app: warpdiff-server } }
  template:
    metadata:
      labels: { app: warpdiff-server }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, runAsUser: 10001, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: server
          image: warpdiff-server
          envFrom: [{ secretRef: { name: warpdiff } }]
          env:
            - { name: WARPDIFF_LOG_FORMAT, value: json }
            - { name: WARPDIFF_PROXIES, value: "1" }
          ports: [{ name: http, containerPort: 8080 }]
          readinessProbe: { httpGet: { path: /readyz, port: http }, timeoutSeconds: 4 }
          livenessProbe: { httpGet: { path: /livez, port: http }, initialDelaySeconds: 30 }
          resources:
            requests: { cpu: 500m, memory: 256Mi }
            limits: { memory: 4Gi }
          securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }
---
apiVersion: v1
kind: Service
metadata: { name: warpdiff }
spec:
  selector: { app: warpdiff-server }
  ports: [{ name: http, port: 8080, targetPort: http }]
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: { name: warpdiff-server }
spec:
  selector: { matchLabels: { app: warpdiff-server } }
  podMetricsEndpoints:
    - port: http
      authorization: { credentials: { name: warpdiff-metrics, key: token } }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: warpdiff-worker }
spec:
  selector: { matchLabels: { app: warpdiff-worker } }
  template:
    metadata:
      labels: { app: warpdiff-worker }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # SIGTERM lets the jobs in hand finish. One that takes longer is run again elsewhere.
      terminationGracePeriodSeconds: 600
      securityContext: { runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001, seccompProfile: { type: RuntimeDefault } }
      tolerations: [{ key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }]
      containers:
        - name: worker
          image: warpdiff-worker
          env:
            - { name: WARPDIFF_SERVER, value: "http://warpdiff:8080" }
            - { name: WARPDIFF_LOG_FORMAT, value: json }
            - name: WARPDIFF_WORKER_TOKEN
              valueFrom: { secretKeyRef: { name: warpdiff, key: WARPDIFF_WORKER_TOKEN } }
          resources:
            requests: { cpu: "8", memory: 32Gi }
            limits: { memory: 32Gi, nvidia.com/gpu: "1" }
          securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }
          volumeMounts:
            - { name: toolkits, mountPath: /var/lib/warpdiff }
            - { name: scratch, mountPath: /tmp }
      volumes:
        - { name: toolkits, emptyDir: {} }
        - { name: scratch, emptyDir: { sizeLimit: 20Gi } }
---
# Workers run strangers' code. They may reach the server, DNS, and public HTTPS for packages, and nothing may reach them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: warpdiff-worker }
spec:
  podSelector: { matchLabels: { app: warpdiff-worker } }
  policyTypes: [Ingress, Egress]
  egress:
    - to: [{ podSelector: { matchLabels: { app: warpdiff-server } } }]
      ports: [{ port: 8080 }]
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    - to: [{ ipBlock: { cidr: 0.0.0.0/0, except: [10.0.0.0/8, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16] } }]
      ports: [{ port: 443 }]
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: { name: warpdiff-worker }
spec:
  scaleTargetRef: { name: warpdiff-worker }
  minReplicaCount: 1
  maxReplicaCount: 8
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-server.monitoring
        # Every server reports the whole queue.
        query: max(warpdiff_gpu_jobs)
        threshold: "4"
