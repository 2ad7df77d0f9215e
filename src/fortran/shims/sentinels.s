/* Defines the storage of sentinels. Each ABI's sentinels.s lists its own.

   The storage is in .data: GNU ld then resolves an application's common block to this definition,
   where one in .bss would give each shared library a copy. */

.macro variable bytes, symbols:vararg
  .pushsection .data
  .balign 64
  .irp symbol, \symbols
    .globl \symbol
    .type \symbol, STT_OBJECT
    .size \symbol, \bytes
\symbol\():
  .endr
  .zero \bytes
  .popsection
.endm

/* A common block has a symbol for each name mangling. */
.macro common_block bytes, lower, upper
  variable \bytes, \lower, \lower\()_, \lower\()__, \upper
.endm
