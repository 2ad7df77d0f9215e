/* Strings and paths without the C library. An auditor that linked it would get a second copy,
 * which slows every start and makes Valgrind report errors. */
#ifndef FREESTANDING_H
#define FREESTANDING_H

#include <errno.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/syscall.h>

typedef struct {
    size_t length;
    char text[PATH_MAX];
} Path;

/* The rest of `text` if it begins with `start`, and else NULL. */
static const char *strip_prefix(const char *text, const char *start)
{
    while (*start)
        if (*text++ != *start++)
            return NULL;
    return text;
}

static bool is_equal(const char *text, const char *other)
{
    const char *rest = strip_prefix(text, other);
    return rest && !*rest;
}

static const char *find_substring(const char *text, const char *part)
{
    for (; *text; text++)
        if (strip_prefix(text, part))
            return text;
    return NULL;
}

static size_t get_length_before(const char *text, char stop)
{
    size_t length = 0;
    while (text[length] && text[length] != stop)
        length++;
    return length;
}

static const char *get_file_name(const char *path)
{
    const char *file = path;
    while (*path)
        if (*path++ == '/')
            file = path;
    return file;
}

/* False if it does not fit. */
static bool append(Path *path, const char *text, size_t length)
{
    if (length >= sizeof path->text - path->length)
        return false;
    while (length--)
        path->text[path->length++] = *text++;
    path->text[path->length] = '\0';
    return true;
}

static bool append_string(Path *path, const char *text)
{
    return append(path, text, get_length_before(text, '\0'));
}

/* readlink, with an error as its negative number. */
static long read_link(const char *path, char *target, size_t capacity)
{
#if defined(__x86_64__)
    long result = SYS_readlink;
    __asm__ volatile("syscall"
                     : "+a"(result)
                     : "D"(path), "S"(target), "d"(capacity)
                     : "rcx", "r11", "memory");
    return result;
#elif defined(__aarch64__)
    register long result __asm__("x0") = AT_FDCWD, number __asm__("x8") = SYS_readlinkat;
    register const char *from __asm__("x1") = path;
    register char *into __asm__("x2") = target;
    register size_t size __asm__("x3") = capacity;
    __asm__ volatile("svc 0"
                     : "+r"(result)
                     : "r"(number), "r"(from), "r"(into), "r"(size)
                     : "memory");
    return result;
#else
    (void)path, (void)target, (void)capacity;
    return -ENOSYS;
#endif
}

static bool path_exists(const char *path)
{
    char first;
    long result = read_link(path, &first, 1);
    return result > 0 || result == -EINVAL;
}

#endif
