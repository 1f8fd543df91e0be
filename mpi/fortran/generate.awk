# Makes Fortran's view of constants.h and of the C prototypes. `part` names the file to print:
# bindings.c, mpif.h, or mpi.inc or mpi_f08.inc, the bodies of the two modules.

function add_words(set, text,    words, i) {
    for (i = split(text, words, " "); i > 0; i--)
        set[words[i]] = 1
}

BEGIN {
    f08 = part == "mpi_f08.inc"
    is_module = f08 || part == "mpi.inc"
    add_words(handle, "MPI_Comm MPI_Datatype MPI_Errhandler MPI_File MPI_Group MPI_Info " \
              "MPI_Message MPI_Op MPI_Request MPI_Session MPI_Win")
    add_words(logical, "flag reorder periodic kept high commute weighted atomic")
    # These are in callbacks.c and irregular.c; their interfaces still come from here.
    add_words(by_hand, "Comm_create_keyval Type_create_keyval Win_create_keyval Keyval_create " \
              "Comm_set_attr Type_set_attr Win_set_attr Attr_put Comm_get_attr Type_get_attr " \
              "Win_get_attr Attr_get Grequest_start Buffer_detach Info_get_string Pcontrol")
    # MPI-1 gave these addresses as plain integers.
    add_words(narrow, "Type_hvector Type_hindexed Type_struct Type_extent Type_lb Type_ub Address")
    kind["MPI_Aint"] = "MPI_ADDRESS_KIND"
    kind["MPI_Offset"] = "MPI_OFFSET_KIND"
    kind["MPI_Count"] = "MPI_COUNT_KIND"

    if (part == "bindings.c")
        print "/* Generated. */\n#include \"mpi/fortran/arguments.h\""
    else
        begin_constants()
}

# Constants. Each line suits both fixed and free source form.

function say(line) {
    print "      " line
}

function constant(symbol, value) {
    say("INTEGER, PARAMETER :: " symbol "=" value)
}

function begin_constants(    type) {
    print "! Weft's MPI. Generated."
    for (type in handle)
        if (f08)
            print "type, bind(C) :: " type "\ninteger(c_int) :: MPI_VAL\nend type"
    constant("MPI_INTEGER_KIND", 4)
    for (type in kind)
        constant(kind[type], 8)
    say("LOGICAL, PARAMETER :: MPI_SUBARRAYS_SUPPORTED=.FALSE.")
    say("LOGICAL, PARAMETER :: MPI_ASYNC_PROTECTS_NONBLOCKING=.FALSE.")
}

function number_of(text,    value, i) {
    if (text !~ /^0x/)
        return text + 0
    for (i = 3; i <= length(text); i++)
        value = value * 16 + index("0123456789abcdef", substr(text, i, 1)) - 1
    return value >= 2 ^ 31 ? value - 2 ^ 32 : value
}

function translate_constant(symbol, text,    type, value) {
    type = match(text, /MPI_[A-Z][a-z]+\)/) ? substr(text, RSTART, RLENGTH - 1) : ""
    match(text, /-?(0x[0-9a-f]+|[0-9]+)/)
    value = number_of(substr(text, RSTART, RLENGTH))
    if (symbol ~ /^MPI_F_(SOURCE|TAG|ERROR)$/)
        value++
    if (symbol ~ /^MPI_F_/)
        symbol = "MPI_" substr(symbol, 7)
    if (symbol ~ /^MPI_MAX_/)
        value--
    # An even key asks for the attribute's value, where C's odd one asks for its address.
    if (text ~ /0x6[46].....[13579bdf]/ && type == "")
        value++
    value = sprintf("%.0f", value == 0 ? 0 : value)
    if (type in kind)
        say("INTEGER(8), PARAMETER :: " symbol "=" value)
    else if (f08 && type in handle)
        say("type(" type "), parameter :: " symbol "=" type "(" value ")")
    else if (!f08 || symbol !~ /^MPI_(SOURCE|TAG|ERROR)$/)
        constant(symbol, value)
}

part != "bindings.c" && /^#define MPI_/ && $2 !~ /^MPI_(T|ABI)_/ && !/\*\)/ {
    translate_constant($2, substr($0, index($0, $3)))
}

function end_constants(    i, kinds, prefix) {
    say("INTEGER MPI_BOTTOM, MPI_IN_PLACE, MPI_BUFFER_AUTOMATIC")
    say("INTEGER MPI_UNWEIGHTED(1), MPI_WEIGHTS_EMPTY(1)")
    say("INTEGER MPI_ERRCODES_IGNORE(1)")
    say("CHARACTER MPI_ARGVS_NULL(1,1), MPI_ARGV_NULL(1)")
    if (f08) {
        say("type(MPI_Status) MPI_STATUS_IGNORE, MPI_STATUSES_IGNORE(1)")
    } else {
        say("INTEGER MPI_STATUS_IGNORE(MPI_STATUS_SIZE)")
        say("INTEGER MPI_STATUSES_IGNORE(MPI_STATUS_SIZE,1)")
    }
    say("COMMON /MPIPRIV1/ MPI_BOTTOM, MPI_IN_PLACE, MPI_STATUS_IGNORE")
    say("COMMON /MPIPRIV2/ MPI_STATUSES_IGNORE, MPI_ERRCODES_IGNORE")
    say("COMMON /MPIPRIVC/ MPI_ARGVS_NULL, MPI_ARGV_NULL")
    say("COMMON /MPIFCMB5/ MPI_UNWEIGHTED /MPIFCMB9/ MPI_WEIGHTS_EMPTY")
    say("COMMON /MPIFCMBA/ MPI_BUFFER_AUTOMATIC")
    say("SAVE /MPIPRIV1/, /MPIPRIV2/, /MPIPRIVC/")
    say("SAVE /MPIFCMB5/, /MPIFCMB9/, /MPIFCMBA/")
    for (i = split("MPI_ MPI_COMM_ MPI_TYPE_ MPI_WIN_", kinds, " "); i > 0; i--) {
        prefix = kinds[i]
        say("EXTERNAL " prefix "DUP_FN, " prefix "NULL_COPY_FN")
        say("EXTERNAL " prefix "NULL_DELETE_FN")
    }
}

# Calls. Parameter i has a name, a base type and a shape: "" (a value), "*", "[]" or "[][3]".

function parse(line,    halves, list, pieces, total, i, text) {
    split(line, halves, /[()]/)
    result = $1
    call = substr(halves[1], length(result " MPI_") + 1)
    list = halves[2]
    total = list == "void" ? 0 : split(list, pieces, ", ")
    count = 0
    command_line = ""
    for (i = 1; i <= total; i++) {
        text = pieces[i]
        if (text ~ /arg[cv]/) {
            command_line = command_line (text == "int argc" ? "0, " : "NULL, ")
            continue
        }
        if (text == "...")
            continue
        count++
        is_const[count] = sub(/^const /, "", text)
        shape[count] = match(text, /\[.*/) ? substr(text, RSTART) : text ~ /\*/ ? "*" : ""
        gsub(/\[.*|\*/, "", text)
        base[count] = substr(text, 1, index(text, " ") - 1)
        name[count] = substr(text, index(text, " ") + 1)
    }
    has_error = result == "int" && call != "Pcontrol"
}

function is_weights(i) {
    return base[i] == "int" && name[i] ~ /weights$/
}

function print_binding(    i, n, declared, lengths, passed, before, after, value) {
    passed = command_line
    for (i = 1; i <= count; i++) {
        n = value = name[i]
        if (base[i] == "char") {
            declared = declared "char *" n ", "
            lengths = lengths ", size_t " n "_characters"
            value = "c_" n
            if (is_const[i]) {
                before = before "    char *c_" n " = weft_c_text(" n ", " n "_characters, " \
                         (call ~ /_set_name$/) ");\n"
                after = after "    free(c_" n ");\n"
            } else {
                before = before "    WEFT_TEXT_ROOM(c_" n ");\n"
                after = after "    weft_fortran_text(" n ", " n "_characters, c_" n ");\n"
            }
        } else if (base[i] == "MPI_File") {
            declared = declared "MPI_Fint *" n ", "
            before = before "    MPI_File c_" n " = PMPI_File_f2c(*" n ");\n"
            value = (shape[i] == "" ? "c_" : "&c_") n
            if (shape[i] != "")
                after = after "    *" n " = PMPI_File_c2f(c_" n ");\n"
        } else if (base[i] == "MPI_Aint" && call in narrow) {
            declared = declared "int *" n ", "
            value = (shape[i] == "" ? "*" : shape[i] == "*" ? "&c_" : "c_") n
            if (shape[i] == "*") {
                before = before "    MPI_Aint c_" n " = 0;\n"
                after = after "    returned = weft_narrow(returned, c_" n ", " n ");\n"
            } else if (shape[i] == "[]") {
                before = before "    MPI_Aint *c_" n " = weft_widen(" n ", *count);\n"
                after = after "    free(c_" n ");\n"
            }
        } else {
            declared = declared base[i] (shape[i] == "[][3]" ? " " n "[][3], " : " *" n ", ")
            if (shape[i] == "")
                value = "*" n
            else if (base[i] == "void")
                value = "weft_c_buffer(" n ")"
            else if (base[i] == "MPI_Status")
                value = "weft_c_status(" n ")"
            else if (is_weights(i))
                value = "weft_c_weights(" n ")"
            else if (call ~ /any$/ && n == "index")
                after = after "    weft_count_from_one(returned, index, 1);\n"
            else if (call ~ /some$/ && n == "indices")
                after = after "    weft_count_from_one(returned, indices, *outcount);\n"
        }
        passed = passed value ", "
    }
    sub(/, $/, "", passed)
    declared = declared (has_error ? "MPI_Fint *ierror" : "") lengths
    sub(/, $/, "", declared)
    printf "\nWEFT_FORTRAN(%s, %s, %s)\n{\n%s", has_error ? "void" : result, tolower(call),
           declared == "" ? "void" : declared, before
    printf "    %s returned = MPI_%s(%s);\n%s", result, call, passed, after
    print has_error ? "    weft_give(ierror, returned);\n}" : "    return returned;\n}"
}

function fortran_type(type) {
    if (type == "double")
        return "DOUBLE PRECISION"
    if (type in kind && !(call in narrow))
        return "INTEGER(" kind[type] ")"
    if (f08 && (type in handle || type == "MPI_Status"))
        return "type(" type ")"
    return "integer"
}

function declaration(i,    n, extent) {
    n = name[i]
    if (base[i] ~ /_function$/)
        return "external " n
    if (base[i] == "char")
        return "character(*) " n
    if (base[i] == "void")
        return "!GCC$ ATTRIBUTES NO_ARG_CHECK :: " n "\n!DEC$ ATTRIBUTES NO_ARG_CHECK :: " n \
               "\n!DIR$ IGNORE_TKR " n "\ninteger " n "(*)"
    if (shape[i] == "[]" || is_weights(i) || n ~ /statuses$/)
        extent = "*"
    if (shape[i] == "[][3]")
        extent = "3,*"
    if (base[i] == "MPI_Status" && !f08)
        extent = "MPI_STATUS_SIZE" (extent == "" ? "" : ",*")
    return (base[i] == "int" && n in logical ? "logical" : fortran_type(base[i])) " " n \
           (extent == "" ? "" : "(" extent ")")
}

function interface_of(procedure,    i, form, arguments, body) {
    form = result == "int" ? "subroutine" : "function"
    for (i = 1; i <= count; i++) {
        arguments = arguments name[i] (i % 6 ? ", " : ", &\n")
        body = body declaration(i) "\n"
    }
    if (has_error) {
        arguments = arguments "ierror"
        body = body "integer" (f08 ? ", optional" : "") " :: ierror\n"
    }
    sub(/, (&\n)?$/, "", arguments)
    if (f08)
        procedure = procedure "_f08"
    if (form == "function")
        body = body fortran_type(result) " " procedure "\n"
    return form " " procedure "(" arguments ")\nimport\n" body "end " form "\nend interface\n"
}

FILENAME ~ /calls\.h$/ && !/_(c|c2f|f2c|toint|fromint)\(|MPI_(T|Abi)_/ {
    parse($0)
    if (part == "bindings.c" && !(call in by_hand))
        print_binding()
    if (part == "mpif.h" && result != "int") {
        functions = functions "      " fortran_type(result) " MPI_" call ", PMPI_" call "\n"
        functions = functions "      EXTERNAL MPI_" call ", PMPI_" call "\n"
    }
    for (p = 0; p < 2 && is_module; p++) {
        procedure = (p ? "PMPI_" : "MPI_") call
        interfaces[++interface_count] = "interface " (f08 ? procedure : "") "\n" interface_of(procedure)
    }
}

END {
    if (part != "bindings.c")
        end_constants()
    printf "%s", functions
    for (i = 1; i <= interface_count; i++)
        printf "%s", interfaces[i]
    for (type in handle)
        if (f08 || part == "bindings.c") {
            print_comparison(type, "==", "same")
            print_comparison(type, "/=", "differ")
        }
}

function print_comparison(type, operator, word,    procedure) {
    procedure = "weft_" tolower(substr(type, 5)) "_" word
    if (!f08) {
        print "\nWEFT_EXPORTED int " procedure "_(const MPI_Fint *a, const MPI_Fint *b)"
        print "{\n    return *a " (word == "same" ? "==" : "!=") " *b;\n}"
        return
    }
    print "interface operator(" operator ")\nelemental logical function " procedure "(a, b)\nimport"
    print "type(" type "), intent(in) :: a, b\nend function\nend interface\nprivate " procedure
}
