# Makes one mpi.h of mpi.h.in: puts in the files that it includes from under `root`, and spells
# each WEFT_CALL(type, name, (parameters)) as its MPI_ and PMPI_ prototypes.
function emit(line,    parts, rest) {
    if (line !~ /^WEFT_CALL\(/) {
        print line
        return
    }
    split(substr(line, length("WEFT_CALL(") + 1), parts, ", ")
    rest = substr(line, index(line, ", (") + 2)
    sub(/\)$/, ";", rest)
    print parts[1] " " parts[2] rest
    print parts[1] " P" parts[2] rest
}

/^#include "/ {
    split($0, quoted, "\"")
    while ((status = getline included < (root "/" quoted[2])) > 0)
        emit(included)
    if (status < 0) {
        print "cannot read " quoted[2] > "/dev/stderr"
        exit 1
    }
    next
}

{ emit($0) }

standard && /^#define MPI_INCLUDED/ { print "#undef MPI_ABI\n#define MPI_ABI 1" }
