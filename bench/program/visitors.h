/* The program's own writing and reading of data that is not contiguous. */
#ifndef VISITORS_H
#define VISITORS_H

#include <stdint.h>

/* Writes the elements that are sent or, if `is_reading`, says whether any differs. */
typedef int visitor(char *buffer, int size, uint64_t seed, int is_reading);

#define VISIT(element, value) \
    (is_reading ? (mismatch |= (element) != (value)) : ((element) = (value)))

static inline int visit_column(char *buffer, int side, uint64_t seed, int is_reading)
{
    double *matrix = (double *)buffer;
    int mismatch = 0;
    for (int row = 0; row < side; row++)
        VISIT(matrix[row * side], (double)seed + row);
    return mismatch;
}

static inline int visit_face(char *buffer, int side, uint64_t seed, int is_reading)
{
    double(*cube)[side + 2][side + 2] = (void *)buffer;
    int mismatch = 0;
    for (int z = 1; z <= side; z++)
        for (int y = 1; y <= side; y++)
            VISIT(cube[z][y][1], (double)seed + z * side + y);
    return mismatch;
}

#endif
