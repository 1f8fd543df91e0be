/* Two ends claim the chunks of one transfer after another from one counter
 * (transports/engine/across.c). Every chunk moves once, even if the sender comes so late that the
 * counter has gone to the next transfer. */
#define TRANSFERS 2
#define CHUNKS 3

byte counter_id, counter_left;
byte moved[TRANSFERS * CHUNKS], landed[TRANSFERS];
chan shared = [TRANSFERS] of { byte };

#ifdef BROKEN
#define IS_MINE(id) true
#else
#define IS_MINE(id) (seen_id == id)
#endif

/* A load, then compare-and-swap until it succeeds or nothing is left. */
inline claim(id)
{
    do
    ::  d_step { seen_id = counter_id; seen_left = counter_left }
        if
        :: !IS_MINE(id) || seen_left == 0 -> won = 0; break
        :: else ->
            d_step {
                won = counter_id == seen_id && counter_left == seen_left;
                counter_left = counter_left - won
            }
            if
            :: won -> break
            :: else -> skip
            fi
        fi
    od
}

inline move(id, chunk)
{
    assert(chunk < CHUNKS && moved[id * CHUNKS + chunk] == 0);
    moved[id * CHUNKS + chunk] = 1;
    landed[id]++
}

active proctype receiver()
{
    byte id, back, seen_id, seen_left;
    bit won;
    for (id : 0 .. TRANSFERS - 1) {
        d_step { counter_id = id; counter_left = CHUNKS; back = CHUNKS }
        shared ! id;
        do
        :: landed[id] == CHUNKS -> break
        :: counter_left > 0 ->
            claim(id);
            if
            :: won -> back--; move(id, back)
            :: else -> skip
            fi
        od
    }
}

active proctype sender()
{
    byte id, front, seen_id, seen_left;
    bit won;
end:
    do
    :: shared ? id ->
        front = 0;
        do
        ::  claim(id);
            if
            :: won -> move(id, front); front++
            :: else -> break
            fi
        od
    od
}
