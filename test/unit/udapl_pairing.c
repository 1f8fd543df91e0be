#include "test/harness/test.h"
#include "transports/udapl/pairing.h"

#ifdef HAVE_UDAPL
/* Three characters a provider: its kind (c, s, u), its port and its network. */
static struct weft_udapl_offer offer_of(const char *text)
{
    static const char kinds[] = "csu";
    struct weft_udapl_offer offer = {0};
    for (; *text; text += text[3] ? 4 : 3)
        offer.addresses[offer.count++] =
            (struct weft_udapl_address){.kind = (uint8_t)(strchr(kinds, text[0]) - kinds),
                                        .port = (uint8_t)(text[1] - '0'),
                                        .network.s6_addr = {(uint8_t)text[2]}};
    return offer;
}

static const char *paired(const char *lower_text, const char *higher_text)
{
    struct weft_udapl_offer lower = offer_of(lower_text), higher = offer_of(higher_text);
    struct weft_udapl_pair pairs[WEFT_MOST_PORTS];
    int count = weft_udapl_pair_up(&lower, &higher, pairs);
    const char *text = "";
    for (int i = 0; i < count; i++)
        text = test_format("%s%s%d-%d", text, i ? " " : "", pairs[i].lower, pairs[i].higher);
    return text;
}

TEST(udapl_pairing, follows_networks_and_not_order)
{
    CHECK_STR(paired("c0A c1B", "c0B c1A"), "0-1 1-0");
    CHECK_STR(paired("c0A c1B", "c0B"), "1-0");
    CHECK_STR(paired("c0A c1B", "c0C c1B"), "1-1");
}

TEST(udapl_pairing, uses_each_port_once_by_its_best_kind)
{
    CHECK_STR(paired("u0G s0G c0A u1G s1G", "s0G c0A s1G u1G"), "2-1 4-2");
    CHECK_STR(paired("c0A s0G", "s0G"), "1-0");
}

TEST(udapl_pairing, tries_a_router_but_never_unlike_kinds)
{
    CHECK_STR(paired("c0A", "c0B"), "0-0");
    CHECK_STR(paired("c0A", "s0A"), "");
    CHECK_STR(paired("c0A", ""), "");
}
#endif
