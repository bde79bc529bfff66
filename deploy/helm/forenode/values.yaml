image:
  # Required. Build the image with deploy/build-image, and push it to a registry of yours.
  repository: ""
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
# For example [{name: my-registry}].
imagePullSecrets: []

# auto, gke, tkgi or generic. With auto, each agent recognises its node from the node's files.
platform: auto
# The name that alerts and pages carry.
clusterName: default

# Plain webhooks. Give one of urls and existingSecret. Other receivers go in config.alerts.
webhooks:
  # They are kept in a Secret, and also in Helm's record of the release.
  urls: []
  # A Secret of yours, whose key has one URL a line.
  existingSecret: ""
  key: urls

# The collector's file, with page_url, alerts, rules and retention: see docs/configuration.md.
# A change is taken up without a restart.
config: {}

# Sets the Node condition ForenodeProblem and creates Events. It adds the permissions to do so.
publishConditions: false

# Lets the collector read GKE's pools and operations: see docs/gke.md.
gke:
  # projects/PROJECT/locations/LOCATION/clusters/CLUSTER
  cluster: ""
  # With Workload Identity, the IAM service account to act as. Without one, the pod acts as itself.
  serviceAccount: ""
  # Without Workload Identity, a Secret of yours whose key.json is a service account's key.
  existingSecret: ""

# Lets the collector read the BOSH Director and the TKGi API: see docs/bosh.md.
bosh:
  # A Secret of yours, whose keys are variables: BOSH_ENVIRONMENT, BOSH_CLIENT, BOSH_CLIENT_SECRET,
  # BOSH_CA_CERT, and for the TKGi API those that start with FORENODE_TKGI_.
  existingSecret: ""
  # The default is the deployment that the Nodes' labels name.
  deployment: ""

persistence:
  # Without it, history and undelivered alerts end with the collector's container.
  enabled: true
  # The default is the cluster's default class. "-" binds a volume that has no class.
  storageClass: ""
  size: 10Gi
  existingClaim: ""

# PostgreSQL in place of a volume, so that the collector outlives its node: see docs/availability.md.
database:
  # A Secret of yours, whose key is postgres://USER:PASSWORD@HOST/DATABASE?sslmode=verify-full.
  existingSecret: ""
  key: url

tls:
  # A kubernetes.io/tls Secret for NAME.NAMESPACE.svc, in place of the collector's own certificate.
  existingSecret: ""
  # A ConfigMap whose ca.crt signs that certificate. The default is ca.crt in the Secret.
  existingCaConfigMap: ""

# Before an install or upgrade, a Job sets the namespace's Pod Security level to privileged,
# which the agent's host mount and host network need. Turn it off to label the namespace yourself.
labelNamespace: true

# Who may run `forenode status`, besides cluster admins. They may also silence alerts and send test alerts.
# For example [{kind: Group, name: on-call}].
viewers: []
# Viewers need this where a firewall keeps the API server from pods, as on a private GKE cluster.
# It also lets them reach any port on a node's loopback, through the agent's pod.
viewersMayPortForward: false

# For a Prometheus and a Grafana of yours: see docs/monitoring.md.
monitoring:
  # This and prometheusRule need the Prometheus Operator.
  serviceMonitor:
    enabled: false
    # Those by which your Prometheus selects it. For example {release: kube-prometheus-stack}.
    labels: {}
    interval: 30s
  # Alerts for when Forenode is down, blind or unable to deliver.
  prometheusRule:
    enabled: false
    labels: {}
    # Added to each alert, for your routes.
    alertLabels: {}
    # Also alerts on each finding. With a receiver for the same people, they would get it twice.
    findings: false
  dashboard:
    enabled: false
    # Where Grafana's sidecar looks. The default is the release's.
    namespace: ""
    labels: {grafana_dashboard: "1"}
    annotations: {}

agent:
  # The collector expects an agent on every Linux node that has these labels.
  nodeSelector: {}
  # Checks not to run. Without kernel-log the agent gets no CAP_SYSLOG, and without both runtime and
  # certificates no permission in Kubernetes: it then also cannot see a stuck sync loop, or name the pods
  # that fill a disk. The others are storage, mounts, limits, cpu and top-pods.
  skipChecks: []
  # A dead node counts against this, so a small figure lets a few of them stop a roll-out.
  maxUnavailable: 34%
  # It uses about 1m and 7Mi: see docs/performance.md. The rest of the CPU request is its share on a
  # busy node. A CPU limit would slow the probes, and read as a slow kubelet.
  resources:
    requests: {cpu: 10m, memory: 16Mi}
    limits: {memory: 32Mi}
  podAnnotations: {}
  extraArgs: []
  extraEnv: []

collector:
  # The default is 1, or 2 with a database.
  replicas: null
  # The kubelet evicts no critical pod, so the collector can report on its own node's full disk.
  priorityClassName: system-cluster-critical
  nodeSelector: {}
  tolerations: []
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 2Gi}
  podAnnotations: {}
  extraArgs: []
  # For a receiver's {env: NAME}, give {name: NAME, valueFrom: {secretKeyRef: {name: SECRET, key: KEY}}}.
  extraEnv: []
  # Names of Secrets of yours, for a receiver's {file: /etc/forenode/secrets/SECRET/KEY}.
  secretMounts: []
