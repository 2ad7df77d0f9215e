/* Listed in LD_AUDIT, this redirects every lookup of an MPI library to the compatible library in
 * its own directory. The loader calls it first, so no DT_RPATH, absolute path or LD_LIBRARY_PATH
 * set by a script can load the vendor's library. See rtld-audit(7). It subscribes to no other
 * event, so from glibc 2.35 on it costs nothing once libraries are loaded. The loader holds its
 * lock during each call. */
#define _GNU_SOURCE
#include "freestanding.h"

#include <link.h>

enum { MAX_SYMLINK_COUNT = 40 };

static Path auditor_directory;
/* The library that FERRY_ABI names, if it names one. */
static const char *forced_soname;
/* The MPI library that this process got first, which a later plain "libmpi.so" must match. */
static Path first_resolved;

/* Whether the library defines MPI_Init, and is not one of a language's bindings. */
static bool is_core_library(const char *file)
{
    return strip_prefix(file, "libmpi.so") || strip_prefix(file, "libmpich.so") ||
           strip_prefix(file, "libmpi_abi.so") ||
           (strip_prefix(file, "libmpi_") && find_substring(file, ".so.12")); /* Cray MPICH */
}

/* The length of "libmpi.so.40" in "libmpi.so.40.30.4", or 0 if there is no version. */
static size_t get_soname_length(const char *file)
{
    const char *suffix = find_substring(file, ".so.");
    return suffix ? suffix + 4 - file + get_length_before(suffix + 4, '.') : 0;
}

/* The path of our library with the soname of `file`, or NULL. */
static const char *find_compat_library(const char *file)
{
    static Path path;
    path.length = 0;
    bool fits = append_string(&path, auditor_directory.text) &&
                append_string(&path, strip_prefix(file, "libmpi_abi.") ? "/../" : "/") &&
                append(&path, file, get_soname_length(file));
    if (!fits || !get_soname_length(file) || !path_exists(path.text))
        return NULL;
    if (is_core_library(file) && !first_resolved.length)
        append_string(&first_resolved, path.text);
    return path.text;
}

/* Follows links until a name has a version, which tells the ABI that the caller expects. */
static const char *resolve_versioned_name(const char *start)
{
    static Path path;
    static char target[PATH_MAX];
    path.length = 0;
    bool fits = append_string(&path, start);
    for (int link_count = 0; fits && link_count < MAX_SYMLINK_COUNT; link_count++) {
        const char *file = get_file_name(path.text);
        if (get_soname_length(file))
            return file;
        long length = read_link(path.text, target, sizeof target);
        if (length <= 0)
            break;
        path.length = target[0] == '/' ? 0 : file - path.text;
        fits = append(&path, target, length);
    }
    return "";
}

static const char *find_replacement(const char *name)
{
    const char *file = get_file_name(name);
    bool is_path = file != name;
    /* An application that probes for a library must still fail on a nonexistent path. */
    if (!strip_prefix(file, "libmpi") || (is_path && !path_exists(name)))
        return NULL;
    if (forced_soname && is_core_library(file))
        return find_compat_library(forced_soname);
    if (is_path || get_soname_length(file))
        return find_compat_library(resolve_versioned_name(name));
    if (is_equal(file, "libmpi.so"))
        return first_resolved.length ? first_resolved.text : find_compat_library("libmpi.so.12");
    return is_equal(file, "libmpich.so") ? find_compat_library("libmpich.so.12") : NULL;
}

char *la_objsearch(const char *name, uintptr_t *requester, unsigned int step)
{
    (void)requester;
    const char *replacement = step == LA_SER_ORIG &&
        auditor_directory.length ? find_replacement(name) : NULL;
    return (char *)(replacement ? replacement : name);
}

unsigned int la_version(unsigned int version)
{
    return version < LAV_CURRENT ? version : LAV_CURRENT;
}

static void find_auditor_directory(const char *auditors)
{
    const char *end = find_substring(auditors, "/ferry-auditor.so"), *start = end;
    while (start && start > auditors && start[-1] != ':')
        start--;
    if (end && !auditor_directory.length)
        append(&auditor_directory, start, end - start);
}

/* glibc passes these arguments to every constructor. */
__attribute__((constructor)) static void read_variables(int argc, char **argv, char **variables)
{
    (void)argc, (void)argv;
    for (; *variables; variables++) {
        const char *auditors = strip_prefix(*variables, "LD_AUDIT=");
        if (auditors)
            find_auditor_directory(auditors);
        else if (is_equal(*variables, "FERRY_ABI=mpich"))
            forced_soname = "libmpi.so.12";
        else if (is_equal(*variables, "FERRY_ABI=openmpi"))
            forced_soname = "libmpi.so.40";
        else if (is_equal(*variables, "FERRY_ABI=standard"))
            forced_soname = "libmpi_abi.so.1";
    }
}
