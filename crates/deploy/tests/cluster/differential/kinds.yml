# The manifests that the differential test draws from.
#
#   key?          can be left out, null or emptied        key??         is never emptied
#   $one: [..]    one of these                            $some: [..]   some of these, in any order
#   $with: [..]   the keys of one of these maps           $use: name    one of the parts below
parts:
  metadata:
    labels?: {tier?: {$one: [front, back]}, team?: blue}
    annotations?: {note?: {$one: [a, b]}, example.com/a~b?: x}
  selector: {matchLabels: {app: web}}
  labelSelector:
    $one:
    - {}
    - matchLabels: {app?: {$one: [web, db]}, tier?: front}
    - matchExpressions: [{key: app, operator: In, values: {$some: [web, db]}}]
  probe:
    $with:
    - httpGet: {port: {$one: [http, 8080]}, path?: /ready, scheme?: HTTPS}
    - tcpSocket: {port: 8080}
    - exec: {command: [check]}
    - grpc: {port: 9000}
    periodSeconds?: {$one: [5, 10]}
    timeoutSeconds?: 10
  container:
    image: {$one: ["web:1", "web:2", "web:latest", web]}
    imagePullPolicy?: {$one: [Never, IfNotPresent]}
    command?: {$some: [run, serve, null]}
    env?:
      $some:
      - {name: A, $with: [{value: "1"}, {value: ""}, {valueFrom: {fieldRef: {fieldPath: metadata.name}}}]}
      - {name: "B<", $with: [{value: b}, {valueFrom: {secretKeyRef: {name: login, key: b, optional?: true}}}]}
      - {name: A, value: again}
      - null
    ports?:
      $some:
      - {name: http, containerPort: {$one: [8080, 8081]}, protocol?: TCP}
      - {name: metrics, containerPort: 8080}
      - {name: dns, containerPort: 53, protocol?: UDP}
    resources?: {limits?: {cpu?: {$one: [2000m, "2", 1]}, memory?: 1024Mi}, requests?: {cpu: 100m}}
    readinessProbe?: {$use: probe}
    securityContext?: {runAsUser?: {$one: [0, 1000]}, capabilities?: {drop: {$some: [ALL, NET_RAW]}}}
  pod:
    $with: [{}, {serviceAccountName: {$one: [own, other]}}, {serviceAccount: older}]
    containers: {$one: [[{name: web, $use: container}], [{name: web, $use: container}, {name: side, image: "side:1"}]]}
    initContainers?: {$some: [{name: first, image: "init:1"}, {name: second, image: init}]}
    automountServiceAccountToken?: false
    hostNetwork?: {$one: [true, false]}
    dnsPolicy?: Default
    nodeSelector?: {zone?: {$one: [a, b]}, disk?: ssd}
    tolerations?: {$some: [{key: a, operator: Exists}, {key: b, value: c, effect?: NoSchedule}]}
    imagePullSecrets?: {$some: [{name: one}, {name: two}]}
    securityContext?: {fsGroup?: 2000, runAsNonRoot?: true}
    volumes?:
      $some:
      - {name: data, $with: [{}, {emptyDir: {sizeLimit?: 1Gi}}, {configMap: {name: settings, defaultMode?: 256}}, {hostPath: {path: /data}}]}
      - {name: login, $with: [{secret: {secretName: login}}, {projected: {sources: [{secret: {name: login}}]}}]}
  podMetadata:
    labels: {app: web, track?: stable}
    annotations?: {checksum?: {$one: [a, b]}}
  template: {metadata: {$use: podMetadata}, spec: {$use: pod}}
  job:
    template: {metadata?: {$use: podMetadata}, spec: {$use: pod, restartPolicy: {$one: [Never, OnFailure]}}}
    parallelism?: {$one: [0, 1]}
    completions?: 2
    backoffLimit?: 1
    activeDeadlineSeconds?: 9000
    ttlSecondsAfterFinished?: 9000
  peers:
    $some:
    - {podSelector: {$use: labelSelector}, namespaceSelector?: {$use: labelSelector}}
    - {ipBlock: {cidr: 10.0.0.0/8, except?: [10.1.0.0/16]}}
  policyPorts: {$some: [{port: {$one: [80, http]}, protocol?: UDP}, {port: 90, endPort?: 99}]}
  backend:
    $one:
    - service: {name: web, port: {$one: [{number: 80}, {name: http}]}}
    - resource: {apiGroup: example.com, kind: Bucket, name: files}
  scaling:
    stabilizationWindowSeconds?: 60
    selectPolicy?: Min
    policies?: {$some: [{type: Pods, value: 1, periodSeconds: 30}, {type: Percent, value: 10, periodSeconds: 60}]}
  rules:
    $some:
    - {apiGroups: [""], resources: {$some: [pods, services]}, verbs: [get], resourceNames?: [only]}
    - {apiGroups: [apps], resources: [deployments], verbs: {$some: [get, list]}}
  subjects:
    $some:
    - {kind: {$one: [User, Group]}, name: nobody}
    - {kind: ServiceAccount, name: own, namespace: $NS}
  # Its rules match no request.
  webhook:
    admissionReviewVersions: [v1]
    sideEffects: {$one: [None, NoneOnDryRun]}
    clientConfig: {$one: [{url: "https://127.0.0.1:1/"}, {service: {namespace: $NS, name: hook, port?: 8443, path?: /check}}]}
    rules?: [{operations: [CREATE], apiGroups: [none.example.com], apiVersions: [v1], resources: [nothings], scope?: Namespaced}]
    failurePolicy?: Ignore
    timeoutSeconds?: 5
    namespaceSelector?: {$use: labelSelector}
    matchConditions?: {$some: [{name: a, expression: "true"}, {name: b, expression: "false"}]}
  servicePorts:
    $some:
    - {name: {$one: [http, web]}, port: {$one: [80, 81]}, targetPort?: {$one: [http, 8080]}}
    - {name: dns, port: 53, protocol?: UDP, appProtocol?: dns}
  widget:
    size?: {$one: [1, 2]}
    mode?: {$one: [fast, slow]}
    budget?: {least?: 1, most?: {$one: [2, 3]}}
    source?: {$one: [{git: {url: a, ref?: dev}}, {image: {name: b}}]}
    list?: {$some: [a, b, null]}
    tags?: {$some: [x, y, z]}
    selector?: {a?: "1", b?: "2"}
    ports?: {$some: [{port: {$one: [1, 2]}, transport?: udp, label?: one}, {port: 3, label?: three}]}
    steps?: {$some: [{run: a, retries?: 0}, {run: b}]}
    maybe?: {$some: [a, null]}
    free?: {a?: {$one: [1, [1, null], {b: null}, {c: text}]}, d?: false}
    unknown?: 1

kinds:
- plural: deployments
  manifest:
    apiVersion: apps/v1
    kind: Deployment
    spec:
      selector: {$use: selector}
      template: {$use: template}
      replicas?: {$one: [0, 2]}
      minReadySeconds?: {$one: [0, 5]}
      paused?: true
      strategy?: {$one: [{type: Recreate}, {type?: RollingUpdate, rollingUpdate?: {maxSurge?: 2, maxUnavailable?: 1}}]}
- plural: statefulsets
  manifest:
    apiVersion: apps/v1
    kind: StatefulSet
    spec:
      selector: {$use: selector}
      template: {$use: template}
      serviceName: web
      replicas?: {$one: [0, 2]}
      updateStrategy?: {$one: [{type: OnDelete}, {type?: RollingUpdate, rollingUpdate?: {partition?: 1}}]}
      persistentVolumeClaimRetentionPolicy?: {whenDeleted?: Delete, whenScaled?: Delete}
      ordinals?: {start: 1}
- plural: daemonsets
  manifest:
    apiVersion: apps/v1
    kind: DaemonSet
    spec:
      selector: {$use: selector}
      template: {$use: template}
      revisionHistoryLimit?: 2
      updateStrategy?: {$one: [{type: OnDelete}, {rollingUpdate?: {$one: [{maxUnavailable: 2}, {maxSurge: 1, maxUnavailable: 0}]}}]}
- plural: jobs
  manifest: {apiVersion: batch/v1, kind: Job, spec: {$use: job, suspend: true}}
- plural: cronjobs
  manifest:
    apiVersion: batch/v1
    kind: CronJob
    spec:
      schedule: {$one: ["0 0 29 2 *", "1 0 29 2 *"]}
      suspend?: true
      timeZone?: Etc/UTC
      concurrencyPolicy?: Forbid
      jobTemplate: {spec: {$use: job}}
- plural: services
  manifest:
    apiVersion: v1
    kind: Service
    spec:
      selector??: {app: web, track?: stable}
      $with:
      - {ports: {$use: servicePorts}, type?: ClusterIP, internalTrafficPolicy?: Local, ipFamilyPolicy?: PreferDualStack}
      - {ports: [{port: {$one: [80, 81]}}], sessionAffinity: ClientIP, sessionAffinityConfig?: {clientIP: {timeoutSeconds: 60}}}
      - {ports: {$use: servicePorts}, type: NodePort, externalTrafficPolicy?: Local}
      - {ports: [{name: {$one: [http, web]}, port: {$one: [80, 81]}, nodePort?: $PORT}], type: NodePort}
      - {ports: {$use: servicePorts}, type: LoadBalancer, externalTrafficPolicy?: Local, allocateLoadBalancerNodePorts?: false}
      - {type: ExternalName, externalName: db.example.com}
- plural: services
  manifest:
    apiVersion: v1
    kind: Service
    spec: {clusterIP: None, selector??: {app: web}, ports?: {$use: servicePorts}, publishNotReadyAddresses?: true}
- plural: ingresses
  manifest:
    apiVersion: networking.k8s.io/v1
    kind: Ingress
    spec:
      ingressClassName?: {$one: [inner, outer]}
      defaultBackend?: {$use: backend}
      tls?: [{hosts?: [a.example.com], secretName?: tls}]
      rules?:
        $some:
        - {host?: a.example.com, http: {paths: [{path: /, pathType: {$one: [Prefix, Exact]}, backend: {$use: backend}}]}}
        - {host: b.example.com}
- plural: networkpolicies
  manifest:
    apiVersion: networking.k8s.io/v1
    kind: NetworkPolicy
    spec:
      podSelector: {$use: labelSelector}
      policyTypes?: {$some: [Ingress, Egress]}
      ingress?: [{from?: {$use: peers}, ports?: {$use: policyPorts}}]
      egress?: [{to?: {$use: peers}, ports?: {$use: policyPorts}}]
- plural: horizontalpodautoscalers
  manifest:
    kind: HorizontalPodAutoscaler
    $with:
    - apiVersion: autoscaling/v1
      spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: absent}, maxReplicas: 5, targetCPUUtilizationPercentage?: 50}
    - apiVersion: autoscaling/v2
      spec:
        scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: absent}
        minReplicas?: 2
        maxReplicas: {$one: [5, 6]}
        behavior?: {scaleUp?: {$use: scaling}, scaleDown?: {$use: scaling}}
        metrics?:
          $some:
          - {type: Resource, resource: {name: cpu, target: {$one: [{type: Utilization, averageUtilization: 60}, {type: AverageValue, averageValue: 500m}]}}}
          - {type: Pods, pods: {metric: {name: requests}, target: {type: AverageValue, averageValue: 1000}}}
- plural: poddisruptionbudgets
  manifest:
    apiVersion: policy/v1
    kind: PodDisruptionBudget
    spec:
      selector?: {$use: labelSelector}
      $with: [{}, {minAvailable: {$one: [0, 1, 50%]}}, {maxUnavailable: {$one: [1, 25%]}}]
      unhealthyPodEvictionPolicy?: AlwaysAllow
- plural: roles
  manifest: {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, rules?: {$use: rules}}
- plural: clusterroles
  clusterWide: true
  manifest: {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, rules?: {$use: rules}}
- plural: rolebindings
  manifest:
    apiVersion: rbac.authorization.k8s.io/v1
    kind: RoleBinding
    roleRef: {kind: Role, name: {$one: [reader, reader, writer]}, apiGroup?: rbac.authorization.k8s.io}
    subjects?: {$use: subjects}
- plural: serviceaccounts
  manifest:
    apiVersion: v1
    kind: ServiceAccount
    automountServiceAccountToken?: {$one: [true, false]}
    imagePullSecrets?: {$some: [{name: one}, {name: two}]}
    secrets?: {$some: [{name: one}, {name: two}]}
- plural: validatingwebhookconfigurations
  clusterWide: true
  manifest:
    apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingWebhookConfiguration
    webhooks?: {$some: [{name: a.example.com, $use: webhook}, {name: b.example.com, $use: webhook}]}
- plural: mutatingwebhookconfigurations
  clusterWide: true
  manifest:
    apiVersion: admissionregistration.k8s.io/v1
    kind: MutatingWebhookConfiguration
    webhooks?: {$some: [{name: a.example.com, $use: webhook, reinvocationPolicy?: IfNeeded}, {name: b.example.com, $use: webhook}]}
- plural: configmaps
  manifest:
    apiVersion: v1
    kind: ConfigMap
    $with: [{data?: {$with: [{}, {type: Opaque}, {path: /, key: a}, {key: b}]}}, {binaryData: {key: YQ==}}]
- plural: secrets
  manifest:
    apiVersion: v1
    kind: Secret
    type?: Opaque
    data?: {$with: [{}, {a: YQ==}, {a: Yg==, b: Yg==}]}
    stringData?: {$with: [{}, {a: text}, {c: text}]}
- plural: widgets
  manifest: {apiVersion: $NS.example.com/v1, kind: Widget, spec?: {$use: widget}}
- plural: widgets
  manifest: {apiVersion: {$one: [$NS.example.com/v1, $NS.example.com/v2]}, kind: Widget, spec: {$use: widget, added?: other}}

# The fields of a Widget's spec in v1. Only `maybe` and `free` can hold a null.
schema:
  size: {type: integer}
  mode: {type: string, default: slow}
  budget: {type: object, properties: {least: {type: integer}, most: {type: integer}}}
  source:
    type: object
    x-kubernetes-validations: [{rule: "!has(self.git) || !has(self.image)"}]
    properties:
      git: {type: object, required: [url], properties: {url: {type: string}, ref: {type: string, default: main}}}
      image: {type: object, required: [name], properties: {name: {type: string}, pull: {type: boolean, default: true}}}
  list: {type: array, items: {type: string}}
  tags: {type: array, x-kubernetes-list-type: set, items: {type: string}}
  selector: {type: object, x-kubernetes-map-type: atomic, additionalProperties: {type: string}}
  ports:
    type: array
    x-kubernetes-list-type: map
    x-kubernetes-list-map-keys: [port, transport]
    items:
      type: object
      required: [port]
      properties: {port: {type: integer}, transport: {type: string, default: tcp}, label: {type: string}}
  steps: {type: array, items: {type: object, properties: {run: {type: string}, retries: {type: integer, default: 3}}}}
  maybe: {type: array, nullable: true, items: {type: string, nullable: true}}
  free: {type: object, x-kubernetes-preserve-unknown-fields: true}
