// The `user` network: QEMU's own NAT, which needs no privilege. The addresses are QEMU's defaults.
import { NETWORK_ARGUMENT, NETWORK_FIELDS, NETWORK_UP_MESSAGE } from "@guestwire/protocol/init";

const MAC = "52:54:00:67:77:01";
const GUEST = "10.0.2.15";
const NETMASK = "255.255.255.0";
const HOST = "10.0.2.2";
const NAME_SERVER = "10.0.2.3";

/** The empty `romfile=` keeps QEMU from loading its network boot firmware, which is in a separate package. */
export const NETWORK_QEMU_ARGS = [
  ["-netdev", `user,id=guestwire,net=${GUEST}/${NETMASK},host=${HOST},dns=${NAME_SERVER},ipv6=off`],
  ["-device", `virtio-net-pci,netdev=guestwire,mac=${MAC},romfile=`],
].flat();

const CARD = { MAC, ADDRESS: GUEST, NETMASK, GATEWAY: HOST, NAME_SERVER };
const cardFields = NETWORK_FIELDS.split(",").map((field) => CARD[field as keyof typeof CARD]);

/**
 * agent/init/network.c reads the first argument. The second keeps udev from renaming the network card while it is being
 * set up.
 */
export const NETWORK_KERNEL_ARGS = [NETWORK_ARGUMENT + cardFields.join(","), "net.ifnames=0"];

/** What the guest prints once the card has its address, its route and a name server. */
export const NETWORK_IS_UP = new RegExp(`: ${NETWORK_UP_MESSAGE}`);
export const NETWORK_IS_MISSING =
  "its network was not set up. That needs a kernel with virtio_net, and an image that starts the agent as " +
  "this version's `guestwire bundle --into` has it do";
