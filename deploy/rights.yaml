# All that Downbeat needs in the agents' namespace. It cannot read Secrets through the API.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: downbeat
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: downbeat
rules:
  - { apiGroups: [""], resources: [pods], verbs: [create, get, list, delete] }
  - { apiGroups: [""], resources: [pods/exec], verbs: [create, get] }
  - { apiGroups: [""], resources: [persistentvolumeclaims], verbs: [create, get, delete] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: downbeat
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: downbeat }
subjects:
  - { kind: ServiceAccount, name: downbeat }
