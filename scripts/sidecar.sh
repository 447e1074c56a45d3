#!/usr/bin/env bash
# Adds the sidecar to the Kueue of kubectl's current context, or removes it.
# Usage: IMAGE=... sidecar.sh deploy | sidecar.sh undeploy. docs/install.md has the variables.
set -euo pipefail
cd "$(dirname "$0")/../manifests/sidecar"

namespace=${KUEUE_NAMESPACE:-kueue-system}
name=${KUEUE_DEPLOYMENT:-kueue-controller-manager}
timeout=${TIMEOUT:-180s}
deployment=("deployment/$name" --namespace "$namespace")

fail() {
  echo "$*" >&2
  exit 1
}

field() {
  kubectl get "${deployment[@]}" --output "jsonpath=$1"
}

# The manifests, with this Kueue's names in place of the release manifest's.
renamed() {
  sed -e "s/name: kueue-controller-manager/name: $1/" \
    -e "s/namespace: kueue-system/namespace: $namespace/"
}

rbac() {
  kubectl kustomize rbac | renamed "$1"
}

await_rollout() {
  kubectl rollout status "${deployment[@]}" --timeout "$timeout"
}

remove_our_objects() {
  rbac unused | kubectl delete --ignore-not-found --filename -
  kubectl delete --ignore-not-found lease/podfinalizer --namespace "$namespace"
}

roll_back() {
  kubectl rollout undo "${deployment[@]}" --to-revision "$revision"
  [[ $containers == *podfinalizer* ]] || remove_our_objects
  fail "The rollout did not finish, so $name was rolled back. Can the cluster pull $IMAGE?"
}

deploy() {
  [[ ${IMAGE:-} =~ ^[a-zA-Z0-9][a-zA-Z0-9._:/@-]*$ ]] || fail "Set IMAGE to the image that you pushed."
  [[ ${DRY_RUN:=false} =~ ^(true|false)$ ]] || fail "DRY_RUN is true or false."
  await_rollout || fail "$name is not healthy, so there would be nothing to roll back to."
  revision=$(field '{.metadata.annotations.deployment\.kubernetes\.io/revision}')
  containers=$(field '{.spec.template.spec.containers[*].name}')
  account=$(field '{.spec.template.spec.serviceAccountName}')
  patch=$(renamed "$name" <patch.yaml |
    sed -e "s|image: .*|image: \"$IMAGE\"|" -e "s/value: \"false\"/value: \"$DRY_RUN\"/")
  rbac "$account" | kubectl apply --filename -
  trap roll_back EXIT
  kubectl patch "${deployment[@]}" --patch "$patch"
  await_rollout
  trap - EXIT
}

undeploy() {
  # Kueue may have been uninstalled first, which leaves our cluster-wide role behind.
  found=$(kubectl get "${deployment[@]}" --ignore-not-found --output name)
  if [[ $found ]]; then
    kubectl patch "${deployment[@]}" --patch-file remove.yaml
    await_rollout
  else
    echo "There is no $name in $namespace, so only the roles are removed." >&2
  fi
  remove_our_objects
}

case ${1:-} in
deploy | undeploy) "$1" ;;
*) fail "Usage: $0 deploy|undeploy" ;;
esac
