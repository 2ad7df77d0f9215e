/* Opens each library that is named, and prints the result of its name(). */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        void *library = dlopen(argv[i], RTLD_NOW);
        puts(library ? ((const char *(*)(void))dlsym(library, "name"))() : "none");
    }
}
