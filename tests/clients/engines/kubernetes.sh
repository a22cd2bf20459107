#!/bin/bash
# Usage: kubernetes.sh [IMAGE.tar...], under sandbox.sh. Runs a Kubernetes of one node, for which it writes `kubeconfig`.
# It makes the file `ready` when jobs can be submitted. Without images it runs only the API server.
set -euo pipefail
export KUBECONFIG=$PWD/kubeconfig KUBECACHEDIR=$PWD/cache
subnet=10.88.0
node=$subnet.1

daemon() { "$@" >"/var/log/$1.log" 2>&1 & }
await() { until "$@" >/dev/null 2>&1; do sleep 0.5; done; }

start_api_server() {
  local token
  token=$(openssl rand -hex 16)
  echo "$token,admin,admin,system:masters" >tokens.csv
  openssl genrsa -out accounts.key
  kubectl config set-cluster sandbox --server https://$node:6443 --certificate-authority "$PWD/certs/apiserver.crt"
  kubectl config set-credentials admin --token "$token"
  kubectl config set-context sandbox --cluster sandbox --user admin
  kubectl config use-context sandbox
  daemon etcd --data-dir /var/lib/etcd
  # The two features need a newer etcd than conda-forge has.
  daemon kube-apiserver --{bind,advertise}-address=$node --etcd-servers http://127.0.0.1:2379 --cert-dir certs \
    --token-auth-file tokens.csv --service-cluster-ip-range 10.89.0.0/24 --kubelet-preferred-address-types InternalIP \
    --service-account-issuer sandbox --service-account-{,signing-}key-file=accounts.key \
    --allow-privileged --feature-gates SizeBasedListCostEstimate=false,WatchList=false
  await kubectl get --raw /readyz
}

# Lowering an OOM score takes a capability that a test may lack, so neither this nor the kubelet asks for it.
start_containerd() {
  mkdir cni
  cat >cni/pods.conflist <<END
{"cniVersion": "1.0.0", "name": "pods",
 "plugins": [{"type": "bridge", "bridge": "pods", "ipam": {"type": "host-local", "subnet": "$subnet.0/24"}}]}
END
  cat >containerd.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
restrict_oom_score_adj = true
cni = {conf_dir = "$PWD/cni", bin_dir = "/usr/lib/cni"}
END
  daemon containerd --config containerd.toml
  await ctr version
  for image; do ctr --namespace k8s.io images import "$image"; done
}

# The kubelet insists on these values. It is shown files that have them, so that the real machine keeps its own.
feign_kernel_settings() {
  local -A wanted=([kernel/panic]=10 [kernel/panic_on_oops]=1 [vm/overcommit_memory]=1 [vm/panic_on_oom]=0
    [kernel/keys/root_maxkeys]=1000000 [kernel/keys/root_maxbytes]=25000000)
  for setting in "${!wanted[@]}"; do
    echo "${wanted[$setting]}" >"/run/${setting##*/}"
    mount --bind "/run/${setting##*/}" "/proc/sys/$setting"
  done
}

# By default it would evict pods and delete images when the real machine's disk is nearly full.
start_kubelet() {
  feign_kernel_settings
  cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: $node
clusterDNS: [$node]
clusterDomain: cluster.local
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
protectKernelDefaults: true
makeIPTablesUtilChains: false
oomScoreAdj: 0
volumePluginDir: /var/lib/volume-plugins
evictionHard: {memory.available: 100Mi}
imageGCHighThresholdPercent: 100
END
  daemon kubelet --kubeconfig kubeconfig --config kubelet.yaml --node-ip $node
}

# It knows only the cluster's names. A real one remembers a missing name for 30 s, which would only slow the tests.
start_dns() {
  cat >Corefile <<END
cluster.local in-addr.arpa {
  bind $node
  kubernetes {
    kubeconfig $KUBECONFIG
  }
}
. {
  bind $node
  template ANY ANY {
    rcode NXDOMAIN
  }
}
END
  daemon coredns -conf Corefile
}

start_node() {
  local alone=(--kubeconfig kubeconfig --leader-elect=false --secure-port 0)
  start_containerd "$@"
  daemon kube-controller-manager "${alone[@]}" --root-ca-file certs/apiserver.crt \
    --flex-volume-plugin-dir /var/lib/volume-plugins
  daemon kube-scheduler "${alone[@]}"
  start_kubelet
  start_dns
  await kubectl wait --for condition=Ready --timeout 1s node/sandbox
  await kubectl get serviceaccount default
}

ip link add pods up type bridge
ip address add $node/24 dev pods
start_api_server
(($# == 0)) || start_node "$@"
touch ready
wait
