/* Both directions of a channel (transports/shm/channel.c): frames take a note that the writer holds
 * or a record of one or two places, and must arrive whole, once and in order. Payload is as hostile
 * as can be: in a record's second place it equals the stamp that is due there one lap later. */
#define PLACES 4
#define FRAMES 5
#define MARK(direction, number) (4 * (number) + 2 * (direction) + 1)
#define RING(direction, position) ((direction) * (PLACES + 1) + (position) % PLACES)
#define NOTE(which) (2 * (PLACES + 1) + (which))
#define TO_END(position) (PLACES - (position) % PLACES)

byte stamp[2 * (PLACES + 1) + 2], span[2 * (PLACES + 1) + 2], payload[2 * (PLACES + 1) + 2];
byte consumed[2];

inline advance(position, places)
{
    position = position + (places < TO_END(position) -> places : TO_END(position))
}

active [2] proctype rank()
{
    byte sent, got, tail, head, at, places;
    bit holds_note[2], holds_payload[PLACES + 1];
    holds_note[_pid] = 1;
    do
    :: sent == (_pid -> 2 : FRAMES) && got == (_pid -> FRAMES : 2) -> break
    :: atomic {
        sent < (_pid -> 2 : FRAMES) && (holds_note[0] || holds_note[1]) ->
        if
        :: holds_note[0] -> holds_note[0] = 0; at = NOTE(0)
        :: holds_note[1] -> holds_note[1] = 0; at = NOTE(1)
        fi;
        payload[at] = sent }
        atomic { stamp[at] = MARK(_pid, sent); sent++; at = 0 }
    :: atomic {
        sent < (_pid -> 2 : FRAMES) && tail + 2 <= consumed[_pid] + PLACES ->
        if
        :: places = 1
        :: tail + 3 <= consumed[_pid] + PLACES -> places = 2
        fi;
        at = RING(_pid, tail);
        payload[at] = sent;
        span[at] = places;
        if
        :: places == 2 ->
            holds_payload[tail % PLACES + 1] = 1;
            if
            :: stamp[at + 1] = MARK(_pid, sent + 3)
            :: stamp[at + 1] = MARK(_pid, sent + 4)
            fi
        :: else -> skip
        fi;
        advance(tail, places) }
#ifndef BROKEN
        if
        :: holds_payload[tail % PLACES] ->
            d_step { stamp[RING(_pid, tail)] = 0; holds_payload[tail % PLACES] = 0 }
        :: else -> skip
        fi;
#endif
        atomic { stamp[at] = MARK(_pid, sent); sent++; at = 0; places = 0 }
    :: stamp[RING(1 - _pid, head)] == MARK(1 - _pid, got) ->
        atomic { assert(payload[RING(1 - _pid, head)] == got); got++;
                 places = span[RING(1 - _pid, head)]; advance(head, places); places = 0 }
        consumed[1 - _pid] = head
    :: !holds_note[0] && stamp[NOTE(0)] == MARK(1 - _pid, got) ->
        atomic { assert(payload[NOTE(0)] == got); got++; holds_note[0] = 1 }
    :: !holds_note[1] && stamp[NOTE(1)] == MARK(1 - _pid, got) ->
        atomic { assert(payload[NOTE(1)] == got); got++; holds_note[1] = 1 }
    od
}
