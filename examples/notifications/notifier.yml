# Tells a Slack channel when an install with the label team=shop needs a person. It needs the channel's address:
#   kubectl create secret generic team-chat --from-literal=address=https://hooks.slack.com/services/...
apiVersion: davit.dev/v1alpha1
kind: Notifier
metadata:
  name: team-chat
spec:
  type: Slack
  secretRef: {name: team-chat}
  selector:
    matchLabels: {team: shop}
  events: [Failed, Recovered, RolledBack, AwaitingApproval, VersionWithdrawn]
