#!/usr/bin/env bash
# Adds the sidecar to the Kueue of kubectl's current context, or removes it.
# Usage: sidecar.sh deploy [NAME]... | sidecar.sh undeploy. Each NAME is a variable that holds a
# setting for the sidecar. docs/install.md has the variables.
set -euo pipefail
cd "$(dirname "$0")/../manifests/sidecar"

namespace=${KUEUE_NAMESPACE:-kueue-system}
name=${KUEUE_DEPLOYMENT:-kueue-controller-manager}
timeout=${TIMEOUT:-180s}
deployment=("deployment/$name" --namespace "$namespace")
steady=30
revision_path='.metadata.annotations.deployment\.kubernetes\.io/revision'

fail() {
  echo "$*" >&2
  exit 1
}

field() {
  kubectl get "${deployment[@]}" --output "jsonpath=$1"
}

# Our roles, in this Kueue's namespace and bound to the given ServiceAccount.
rbac() (
  overlay=$(mktemp -d)
  trap 'rm -rf "$overlay"' EXIT
  cp -R .. "$overlay/manifests"
  cat >"$overlay/kustomization.yaml" <<EOF
namespace: "$namespace"
resources: [manifests/sidecar/rbac]
patches:
  - target: {kind: .*RoleBinding}
    patch: |
      - {op: replace, path: /subjects/0/name, value: "$1"}
      - {op: replace, path: /subjects/0/namespace, value: "$namespace"}
EOF
  kubectl kustomize "$overlay"
)

# One entry of the container's `env` for each named variable that is a setting. A strategic merge
# keeps the others. The sidecar itself judges the names and the values.
settings() {
  local given setting value
  for given in "$@"; do
    [[ $given =~ ^(IMAGE|TIMEOUT|MEMORY_LIMIT|PYTHON|KUBECONFIG|KUEUE_.*)$ ]] && continue
    setting=PODFINALIZER_${given#PODFINALIZER_} value=${!given:-}
    [[ $setting =~ _(LISTEN|LEADER_ELECT|SECURE_METRICS)$ ]] && fail "$given is set by the manifests' arguments."
    [[ $setting =~ ^[A-Z_]+$ && $value =~ ^[a-zA-Z0-9\ .,:/_-]*$ ]] || fail "$given=$value is no setting."
    if [[ $value ]]; then
      echo "{name: $setting, value: '$value'},"
    elif [[ $containers == *podfinalizer* ]]; then
      echo "{name: $setting, \$patch: delete},"
    fi
  done
  if [[ $namespace/$name != kueue-system/kueue-controller-manager ]]; then
    echo "{name: PODFINALIZER_KUEUE_DEPLOYMENT, value: '$namespace/$name'},"
  fi
}

# With minReadySeconds, Kueue's old pod serves until the new one has been up for that long.
sidecar_patch() {
  local sidecar=/spec/template/spec/containers/1 edits=''
  if [[ $containers == *podfinalizer* ]]; then # it keeps what it is not given
    edits+="{op: replace, path: $sidecar/resources, value: {limits: {}}},"
    edits+="{op: replace, path: $sidecar/env, value: [$1]},"
  elif [[ $1 == *PODFINALIZER_DRY_RUN,* ]]; then
    edits+="{op: replace, path: $sidecar/env, value: [$1]},"
  else
    edits+="{op: replace, path: $sidecar/env, value: [{name: PODFINALIZER_DRY_RUN, value: 'false'}, $1]},"
  fi
  [[ ${MEMORY_LIMIT:-} ]] && edits+="{op: add, path: $sidecar/resources/limits/memory, value: $MEMORY_LIMIT},"
  kubectl patch --local --filename patch.yaml --output json --type json --patch "[$edits
    {op: replace, path: /metadata, value: {name: '$name', namespace: '$namespace'}},
    {op: replace, path: $sidecar/image, value: '$IMAGE'},
    {op: add, path: /spec/minReadySeconds, value: $((pace > steady ? pace : steady))}]"
}

await_rollout() {
  kubectl rollout status "${deployment[@]}" --timeout "$timeout"
}

remove_our_objects() {
  rbac unused | kubectl delete --ignore-not-found --filename -
  kubectl delete --ignore-not-found lease/podfinalizer --namespace "$namespace"
}

# The pods of the Deployment's present revision.
new_pods() {
  local selector hash
  # shellcheck disable=SC2016
  selector=$(kubectl get "${deployment[@]}" --output \
    'go-template={{range $key, $value := .spec.selector.matchLabels}}{{$key}}={{$value}},{{end}}')
  hash=$(kubectl get replicasets --namespace "$namespace" --selector "${selector%,}" --output \
    "jsonpath={.items[?(@$revision_path=='$(field "{$revision_path}")')].metadata.labels.pod-template-hash}")
  kubectl get pods --namespace "$namespace" --selector "${selector}pod-template-hash=$hash" "$@"
}

of_sidecars() {
  new_pods --output "jsonpath={.items[*].status.containerStatuses[?(@.name=='podfinalizer')].$1}"
}

rolled_out() {
  [[ $(kubectl rollout status "${deployment[@]}" --watch=false) == *"successfully rolled out"* ]]
}

# What each new sidecar answers on this route, even with an error. Fails if one cannot be asked.
ask() {
  local pod pods probe="import http.client as h, ssl
c = h.HTTPSConnection('127.0.0.1', 9464, timeout=5, context=ssl._create_unverified_context())
c.request('GET', '$1')
print(c.getresponse().read().decode().strip())"
  pods=$(new_pods --output name) && [[ $pods ]] || return 1
  for pod in $pods; do
    kubectl exec "$pod" --namespace "$namespace" --container podfinalizer -- \
      python -c "$probe" 2>/dev/null || return 1
  done
}

synced() {
  local answers
  answers=$(ask /readyz) && [[ $(sort -u <<<"$answers") == ok ]]
}

# The sidecar has no probes, so it counts as ready from its start. A rollout alone proves nothing.
await_sidecar() {
  local deadline=$((SECONDS + $1))
  echo "Waiting for the sidecar to sync, and to stay up for $steady s."
  while true; do
    if [[ $(field "{$revision_path}") != "$revision" && $(of_sidecars restartCount) == *[1-9]* ]]; then
      fail "The sidecar has exited."
    fi
    if [[ $(field "{$revision_path}") != "$revision" ]] && complaint=$(ask /healthz) && [[ $complaint == *"nothing is released"* ]]; then
      fail "The sidecar says: $complaint"
    fi
    problem="The rollout has not finished. Can the cluster pull $IMAGE?"
    if rolled_out; then
      synced && return
      problem="The sidecar has not synced, or kubectl exec cannot ask it."
    fi
    ((SECONDS < deadline)) || fail "$problem"
    sleep 1
  done
}

show_last_words() {
  local pod
  of_sidecars state.waiting.message && echo
  for pod in $(new_pods --output name); do
    echo "The last lines of the sidecar in $pod:"
    set -- logs "$pod" --namespace "$namespace" --container podfinalizer --tail 15
    # The error is in the container that has exited: the present one until it is restarted, and
    # the previous one afterwards. kubectl exits 0 even when that one's log has been removed.
    { kubectl "$@" --previous; kubectl "$@"; } 2>/dev/null | grep -v '^unable to retrieve' | uniq
  done
}

restore_pace() {
  kubectl patch "${deployment[@]}" --patch "{\"spec\": {\"minReadySeconds\": ${pace:-null}}}"
}

roll_back() {
  set +e
  trap '' INT TERM
  show_last_words >&2
  kubectl rollout undo "${deployment[@]}" --to-revision "$revision"
  restore_pace
  await_rollout || fail "$name is not healthy again. Look at it now."
  [[ $containers == *podfinalizer* ]] || remove_our_objects
  fail "$name was rolled back."
}

# A setting that would be dropped in silence may have been meant to hold the sidecar back.
refuse_stray_settings() {
  local variable
  for variable in "${!PODFINALIZER_@}" NAMESPACE DISABLE_RULE MANAGED_ONLY HEAD_START LEASE; do
    [[ ${!variable:-} && " $* " != *" $variable "* ]] || continue
    fail "$variable is set in the environment. Unset it, or give it as in \`make deploy $variable=${!variable}\`."
  done
  for variable in DRY_RUN PODFINALIZER_DRY_RUN; do
    [[ " $* " != *" $variable "* || ${!variable:-} =~ ^(true|false)$ ]] || fail "$variable is true or false."
  done
  [[ ${DRY_RUN:-} && ${PODFINALIZER_DRY_RUN:-} ]] && fail "Give only one of DRY_RUN and PODFINALIZER_DRY_RUN."
  return 0
}

# A bad sidecar can be rolled back unnoticed only while Kueue's old pod keeps serving.
refuse_a_rollout_without_surge() {
  [[ $(field '{.spec.strategy.type}{.spec.strategy.rollingUpdate.maxSurge}') =~ ^(Recreate|RollingUpdate0%?)$ ]] || return 0
  fail "$name stops its old pod before the new one is up (maxSurge: 0, or Recreate), so a bad sidecar" \
    "would take Kueue's webhooks down. Use the standalone Deployment of docs/install.md instead."
}

say_what_it_does() {
  local variables="{.spec.template.spec.containers[?(@.name=='podfinalizer')].env" where
  where=$(field "${variables}[?(@.name=='PODFINALIZER_NAMESPACE')].value}")
  if [[ $(field "${variables}[?(@.name=='PODFINALIZER_DRY_RUN')].value}") =~ ^([Tt]rue|TRUE|1|yes|on)$ ]]; then
    echo "The sidecar is up and in sync. It is a dry run on ${where:-all namespaces}, and releases nothing."
  else
    echo "The sidecar is up and in sync. It is no dry run, and releases pods in ${where:-all namespaces}."
  fi
}

deploy() {
  [[ ${DRY_RUN:-} && " $* " != *" DRY_RUN "* ]] && set -- DRY_RUN "$@" # from the environment
  refuse_stray_settings "$@"
  [[ ${MEMORY_LIMIT:-1Gi} =~ ^[0-9]+[MG]i$ ]] || fail "MEMORY_LIMIT is such as 384Mi."
  : "${IMAGE:=$(field "{.spec.template.spec.containers[?(@.name=='podfinalizer')].image}" 2>/dev/null)}"
  [[ $IMAGE =~ ^[a-zA-Z0-9][a-zA-Z0-9._:/@-]*$ ]] || fail "Set IMAGE to the image that you pushed."
  [[ $timeout =~ ^(([0-9]+)h)?(([0-9]+)m)?(([0-9]+)s)?$ ]] || fail "TIMEOUT is such as 180s or 5m."
  patience=$((10#0${BASH_REMATCH[2]} * 3600 + 10#0${BASH_REMATCH[4]} * 60 + 10#0${BASH_REMATCH[6]}))
  refuse_a_rollout_without_surge
  await_rollout || fail "$name is not healthy, so there would be nothing to roll back to."
  revision=$(field "{$revision_path}")
  containers=$(field '{.spec.template.spec.containers[*].name}')
  account=$(field '{.spec.template.spec.serviceAccountName}')
  pace=$(field '{.spec.minReadySeconds}')
  variables=$(settings "$@")
  patch=$(sidecar_patch "$variables")
  rbac "$account" | kubectl apply --filename -
  trap roll_back EXIT
  trap exit INT TERM
  kubectl patch "${deployment[@]}" --patch "$patch"
  await_sidecar "$patience"
  restore_pace
  trap - EXIT
  say_what_it_does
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
deploy | undeploy) "$@" ;;
*) fail "Usage: $0 deploy|undeploy" ;;
esac
