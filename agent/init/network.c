// Brings up the loopback interface, and the network card that `guestwire vm --network user` describes on the kernel's
// command line.
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <net/route.h>
#include <netinet/ether.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "init.h"
#include "shared.h"

// The leading space makes this match only at the start of a word.
#define ARGUMENT " " NETWORK_ARGUMENT
// Marks the card as configured, so that a restart of the agent does not undo what commands have changed since the boot.
#define DONE_FILE RUN_FOLDER "/network-is-up"

struct network {
  struct ether_addr mac;
  struct in_addr address, netmask, gateway, name_server;
};

// Parses the NETWORK_FIELDS, in their order.
static bool parse_network(const char *value, struct network *network) {
  char mac[18], address[16], netmask[16], gateway[16], name_server[16];
  return sscanf(value, "%17[^,],%15[^,],%15[^,],%15[^,],%15s", mac, address, netmask, gateway, name_server) == 5 &&
         ether_aton_r(mac, &network->mac) && inet_aton(address, &network->address) &&
         inet_aton(netmask, &network->netmask) && inet_aton(gateway, &network->gateway) &&
         inet_aton(name_server, &network->name_server);
}

static bool read_network(struct network *network) {
  // The line gets a leading space, so that the search for ARGUMENT also matches the first word of the command line.
  char line[4096] = " ";
  FILE *file = fopen("/proc/cmdline", "re");
  if (!file) return false;
  char *word = fgets(line + 1, sizeof line - 1, file) ? strstr(line, ARGUMENT) : NULL;
  fclose(file);
  if (!word) return false;
  if (parse_network(word + strlen(ARGUMENT), network)) return true;
  say("the kernel argument" ARGUMENT " is not " NETWORK_FIELDS);
  return false;
}

// Finds the card by its MAC address, and stores its name in `request`. The name cannot be assumed, because the image
// may have renamed the card and there may be others.
static bool find_card(int fd, const struct ether_addr *mac, struct ifreq *request) {
  struct if_nameindex *cards = if_nameindex();
  if (!cards) return false;
  bool found = false;
  for (struct if_nameindex *card = cards; card->if_name && !found; card++) {
    snprintf(request->ifr_name, sizeof request->ifr_name, "%s", card->if_name);
    found = ioctl(fd, SIOCGIFHWADDR, request) == 0 && memcmp(request->ifr_hwaddr.sa_data, mac, sizeof *mac) == 0;
  }
  if_freenameindex(cards);
  return found;
}

static void put_address(struct sockaddr *field, struct in_addr address) {
  struct sockaddr_in value = {.sin_family = AF_INET, .sin_addr = address};
  memcpy(field, &value, sizeof value);
}

static bool set_address(int fd, struct ifreq *request, int which, struct in_addr address) {
  put_address(&request->ifr_addr, address);
  return ioctl(fd, which, request) == 0;
}

static bool bring_up_interface(int fd, struct ifreq *request) {
  if (ioctl(fd, SIOCGIFFLAGS, request) < 0) return false;
  request->ifr_flags |= IFF_UP;
  return ioctl(fd, SIOCSIFFLAGS, request) == 0;
}

static bool add_default_route(int fd, struct in_addr gateway) {
  struct rtentry route = {.rt_flags = RTF_UP | RTF_GATEWAY};
  put_address(&route.rt_dst, (struct in_addr){INADDR_ANY});
  put_address(&route.rt_genmask, (struct in_addr){INADDR_ANY});
  put_address(&route.rt_gateway, gateway);
  // EEXIST counts as success, because the image's own DHCP client may have added the route first.
  return ioctl(fd, SIOCADDRT, &route) == 0 || errno == EEXIST;
}

static void set_up_card(int fd, const struct network *network) {
  struct ifreq request = {0};
  load_module("virtio_net");
  if (!find_card(fd, &network->mac, &request)) {
    say("cannot find the network card: the kernel needs virtio_net");
    return;
  }
  if (!set_address(fd, &request, SIOCSIFADDR, network->address) ||
      !set_address(fd, &request, SIOCSIFNETMASK, network->netmask) || !bring_up_interface(fd, &request) ||
      !add_default_route(fd, network->gateway)) {
    say("cannot set up %s: %m", request.ifr_name);
    return;
  }
  // The image's own resolv.conf names the servers of the machine that built the image.
  char resolver[32];
  snprintf(resolver, sizeof resolver, "nameserver %s\n", inet_ntoa(network->name_server));
  if (!replace_etc_file("resolv.conf", resolver)) return;
  if (make_run_folder()) close(creat(DONE_FILE, 0644));
  say(NETWORK_UP_MESSAGE);
}

void bring_up_network(void) {
  int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (fd < 0 || !bring_up_interface(fd, &(struct ifreq){.ifr_name = "lo"})) {
    say("cannot bring up the loopback interface: %m");
  }
  struct network network;
  if (access(DONE_FILE, F_OK) < 0 && read_network(&network)) set_up_card(fd, &network);
  if (fd >= 0) close(fd);
}
