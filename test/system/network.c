/* The TCP path and the rails above it, between the nodes of test/test-cluster. */
#include "test/harness/command.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define TWO "mpirun -H node1,node2 "
#define FOUR "mpirun -H node1:2,node2:2 "
#define RIGHT "all messages were right\n"

static const char helpers[] =
    "set -eu; PATH=$PATH:/usr/sbin\n"
    "both() { for i in 1 2; do ip -n node$i ${@//@/$i}; done; }\n"
    "bridge() { both link add $1 up type veth peer $1-far; both link set $1-far up;"
    " both addr add $2 dev $1; }\n"
    "ports() { ss -Hltnp | awk '/\"traffic\"/ { sub(/.*:/, \"\", $4); print $4 }'; }\n"
    "cut() { ip -n switch link set node2-$1 nomaster; }\n"
    "reset() { ip netns exec node2 nft \"add table ip t;"
    " add chain ip t c { type filter hook input priority 0; };"
    " add rule ip t c iifname eth$1 tcp dport != 22 reject with tcp reset\"; }\n"
    "limit() { for i in 1 2; do"
    " tc -n node$i qdisc add dev $1 root tbf rate $2 burst 128k latency 20ms; done; }\n"
    "export -f ports cut reset\n";

static struct outcome in_cluster(int nodes, const char *script)
{
    NEED(geteuid() == 0, "root, for network namespaces");
    write_file("script", test_format("%s%s\n", helpers, script));
    return run(120, "$TEST_SOURCE/test/test-cluster --nodes %d bash script", nodes);
}

static struct outcome goes_well(const char *script)
{
    struct outcome outcome = in_cluster(2, script);
    CHECK_EQ(outcome.status, 0);
    return outcome;
}

static void goes_quietly(const char *script)
{
    struct outcome outcome = goes_well(script);
    CHECK_STR(outcome.out, RIGHT);
    CHECK_STR(outcome.err, "");
}

/* From the table of --report; -1 if it has no such row. */
static double received(struct outcome outcome, const char *host, const char *path, const char *rail)
{
    const char *row = strstr(outcome.err, test_format("weft: %-16s %-7s %-16s ", host, path, rail));
    return row != NULL ? strtod(row + 48, NULL) : -1;
}

static double share_of_eth1(struct outcome outcome)
{
    double second = received(outcome, "node2", "tcp", "eth1");
    return second / (second + received(outcome, "node2", "tcp", "eth0"));
}

TEST(network, one_node_stays_on_loopback)
{
    struct outcome outcome =
        goes_well("mpirun -n 3 --transports tcp --report traffic 1 0 'ss -Hltnp | grep traffic'");
    CHECK_EQ(count_of(outcome.out, " 127.0.0.1:"), 3);
    CHECK_EQ(count_of(outcome.out, "LISTEN"), 3);
    CHECK(received(outcome, "node1", "tcp", "lo") > 1e6);
    CHECK_LACKS(outcome.err, "shm");
}

TEST(network, one_node_opens_no_port_by_default)
{
    goes_quietly("mpirun -n 2 traffic 1 0 'test -z \"$(ports)\"'");
}

TEST(network, every_rail_carries_data)
{
    struct outcome outcome = goes_well(FOUR "--report traffic 2 0.3");
    CHECK(received(outcome, "node1", "shm", "-") > 1e6);
    CHECK(share_of_eth1(outcome) > 0.1 && share_of_eth1(outcome) < 0.9);
}

TEST(network, scattered_data_is_striped)
{
    struct outcome outcome = goes_well(TWO "--report scattered");
    CHECK(share_of_eth1(outcome) > 0.1 && share_of_eth1(outcome) < 0.9);
    CHECK_CONTAINS(goes_well("{ declare -f reset; echo reset 1; } >reset-eth1\n" TWO
                             "scattered 'bash reset-eth1'")
                       .err,
                   "a rail has failed");
}

TEST(network, report_follows_rank_0)
{
    CHECK_CONTAINS(run_ok(60, "mpirun -n 1 env WEFT_REPORT=1 traffic 1 0 : -n 1 traffic 1 0").err,
                   " shm ");
}

TEST(network, unequal_rails_share_by_their_speed)
{
    struct outcome outcome =
        goes_well("limit eth0 100mbit; limit eth1 300mbit; " TWO "--report traffic 3 1.5");
    CHECK_MSG(share_of_eth1(outcome) > 0.55 && share_of_eth1(outcome) < 0.9, "eth1 carried %.2f",
              share_of_eth1(outcome));
}

TEST(network, crossed_connects_leave_one_connection_a_rail)
{
    CHECK_CONTAINS(
        goes_well(FOUR "traffic 4 0 'sleep 0.3; ss -Htnp state established | grep -c traffic'").out,
        "8\n" RIGHT);
}

TEST(network, rails_can_be_chosen)
{
    static const char *const choices[] = {"eth1", "^eth0", "'ETH[1-9], ib0'"};
    for (int i = 0; i < 3; i++) {
        struct outcome outcome =
            goes_well(test_format(TWO "--rails %s --report traffic 5 0", choices[i]));
        CHECK(received(outcome, "node2", "tcp", "eth1") > 0);
        CHECK_LACKS(outcome.err, "eth0");
    }
}

TEST(network, impossible_choices_are_explained)
{
    static const char *const cases[][2] = {
        {"--transports tpc", "names 'tpc', which is no path"},
        {"--transports shm", "the job spans 2 nodes, but has no path that leads between nodes"},
        {"--transports verbs,tcp", "the verbs path was asked for, but cannot work: "},
        {"--rails eht0", "has no interface that is up and that WEFT_RAILS allows"},
    };
    for (int i = 0; i < 4; i++) {
        struct outcome outcome = in_cluster(2, test_format(TWO "%s traffic 1 0", cases[i][0]));
        CHECK(outcome.status != 0);
        CHECK_EQ(count_of(outcome.err, cases[i][1]), 1);
    }
}

TEST(network, traps_are_passed_over)
{
    struct outcome outcome =
        goes_well("bridge docker0 172.17.0.1/16; bridge virbr0 192.168.122.@/24; cut 1\n"
                  "ip -n node2 link add spare type veth peer spare-far\n"
                  "ip -n node2 addr add 10.1.0.99/24 dev spare\n"
                  "ip -n node2 link set eth0 down; ip -n node2 link set eth0 name enp5s0 up\n" FOUR
                  "--report traffic 6 0.3");
    CHECK_STR(outcome.out, RIGHT);
    CHECK(received(outcome, "node2", "tcp", "enp5s0") > 0);
    CHECK_EQ(count_of(outcome.err, " tcp "), 2);
    CHECK_EQ(count_of(outcome.err, "\n"), 5);
}

TEST(network, own_name_may_resolve_to_loopback)
{
    goes_quietly("sed -i 's/^10.1.0.1 /127.0.1.1 /; s/^10.1.0.2 /127.0.1.1 /' /etc/hosts\n"
                 "mpirun -H node1,node2-b traffic 7 0");
}

TEST(network, ipv6_alone_is_enough)
{
    struct outcome outcome = goes_well("both addr flush dev eth1\n"
                                       "both addr add fd00::@/64 dev eth1 nodad\n" TWO
                                       "--rails eth1 --report traffic 8 0");
    CHECK(received(outcome, "node2", "tcp", "eth1") > 0);
}

TEST(network, routed_subnets_are_reached)
{
    goes_quietly("both addr flush dev eth1; both addr add 10.3.@.1/24 dev eth1\n"
                 "both route add 10.3.0.0/16 dev eth1\n" TWO "--rails eth1 traffic 9 0");
}

TEST(network, firewall_is_named)
{
    struct outcome outcome = in_cluster(2, "reset 0; reset 1; " TWO "late_peer listener 0");
    CHECK(outcome.status != 0);
    CHECK_CONTAINS(outcome.err, "node1 cannot reach rank 1 on node2 over tcp");
    CHECK_CONTAINS(outcome.err, "10.2.0.2 from eth1: Connection refused");
}

TEST(network, strangers_are_dropped)
{
    goes_quietly(TWO "traffic 10 0 'stranger 1 0 $(ports)'");
}

FULL_TEST(network, silent_strangers_are_dropped)
{
    goes_quietly(TWO "traffic 10 0 'stranger 2 15 $(ports)'");
}

TEST(network, two_jobs_do_not_mix)
{
    CHECK_STR(goes_well(TWO "traffic 11 0.3 & " TWO "traffic 12 0.3; wait $!").out, RIGHT RIGHT);
}

TEST(network, burst_arrives_while_its_sender_computes)
{
    const char *out = goes_well(TWO "late_peer burst 1.5").out;
    CHECK_CONTAINS(out, "received after 0.");
}

/* Longer than a stranger may stay silent, and than a rail may stay unanswered. */
FULL_TEST(network, computing_peers_are_neither_strangers_nor_dead)
{
    struct outcome outcome = goes_well("for scene in dialler listener reader; do " TWO
                                       "late_peer $scene 40 & jobs+=($!); done\n"
                                       "for job in ${jobs[@]}; do wait $job; done");
    CHECK_EQ(count_of(outcome.out, "received"), 3);
    CHECK_STR(outcome.err, "");
}

FULL_TEST(network, full_listen_queue_is_waited_out)
{
    struct outcome outcome = goes_well("sysctl -qw net.core.somaxconn=1\n"
                                       "mpirun -H node1:2,node2:8 late_peer listener 50");
    CHECK_CONTAINS(outcome.out, "received");
    CHECK_STR(outcome.err, "");
}

FULL_TEST(network, dropped_calls_end_the_job)
{
    struct outcome outcome = in_cluster(2, "ip neigh add 10.2.0.2 lladdr 2:0:0:0:0:1 dev eth1\n" TWO
                                           "--rails eth1 late_peer listener 0");
    CHECK(outcome.status != 0);
    CHECK_CONTAINS(outcome.err, "10.2.0.2 from eth1: Connection timed out");
}

static void survives(const char *launcher, int seed, const char *fault, const char *rail)
{
    struct outcome outcome =
        goes_well(test_format("%s traffic %d 0.2 '%s'", launcher, seed, fault));
    CHECK_STR(outcome.out, RIGHT);
    CHECK_EQ(count_of(outcome.err, "weft:"), 1);
    CHECK_CONTAINS(outcome.err, "a rail has failed, and the job goes on");
    CHECK_CONTAINS(outcome.err, test_format("tcp on %s", rail));
}

TEST(network, reset_rail_loses_nothing)
{
    for (int seed = 0; seed < test_scale(2, 2, 40); seed++)
        survives(FOUR, seed, test_format("reset %d", seed % 2), seed % 2 != 0 ? "eth1" : "eth0");
}

TEST(network, silent_rail_loses_nothing)
{
    survives(TWO, 13, "cut 1", "eth1");
}

FULL_TEST(network, unplugged_rail_loses_nothing)
{
    survives("mpirun -H node1:2,node2-b:2 ", 14, "cut 0", "eth0");
    survives(FOUR, 15, "ip -n node2 link set eth1 down", "eth1");
}

static void ends_without_rails(const char *script, const char *cause)
{
    struct outcome outcome = in_cluster(2, script);
    CHECK(outcome.status != 0);
    CHECK_LACKS(outcome.out, "WRONG");
    CHECK_EQ(count_of(outcome.err, "no rail is left between node"), 1);
    CHECK_CONTAINS(outcome.err, "node1");
    CHECK_CONTAINS(outcome.err, "node2");
    CHECK_CONTAINS(outcome.err, cause);
}

TEST(network, losing_every_rail_ends_the_job)
{
    ends_without_rails(TWO "traffic 16 5 'reset 0; reset 1'", " failed: ");
}

FULL_TEST(network, silence_on_the_only_rail_ends_the_job)
{
    ends_without_rails(TWO "--rails eth1 traffic 17 5 'cut 1'", "packets go unanswered");
}
