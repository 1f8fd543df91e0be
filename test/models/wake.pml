/* The race between a rank that goes to sleep and one that sends without a fence
 * (transports/shm/shm.c, bell.c and channel.c; transports/engine/wait.c).
 * The sender's stamp waits in a store buffer, so its later load of `watched` may overtake it.
 * Only the first nap has a time limit here, and the one assumption is that a store does not stay
 * buffered for the whole of it. A lost wake-up is an invalid end state. */
#define FRAMES 3

byte stamp, buffered; /* frames that the reader can see; and that it cannot see yet */
bit watched, knocked, asleep, bell;

inline drain() { d_step { stamp = stamp + buffered; buffered = 0 } }

active proctype store_buffer()
{
end:
    do
    :: atomic { buffered > 0 -> buffered--; stamp++ }
    od
}

active proctype sender()
{
    byte sent;
    bit was;
    for (sent : 1 .. FRAMES) {
        buffered++;
        if
        :: watched -> skip
        :: !watched ->
            drain(); /* knock's sequentially consistent store */
            watched = 1;
            knocked = 1;
            d_step { was = asleep; asleep = 0 }
            if
            :: was -> bell = 1
            :: else -> skip
            fi
        fi
    }
}

active proctype reader()
{
    byte got;
    bit napped;
    do
    :: got == FRAMES -> break
    :: got < FRAMES && got < stamp -> got++; napped = 0
    :: got < FRAMES && got == stamp ->
        asleep = 1;
        watched = 0;
        if
        :: knocked -> knocked = 0; napped = 0
        :: !knocked ->
            if
            :: got < stamp -> skip
            :: else ->
                if
                :: bell -> bell = 0; napped = 0
#ifndef BROKEN
                :: !napped -> drain(); napped = 1
#endif
                fi
            fi
        fi
    od
}
