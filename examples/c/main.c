/* Looks a shape up through the C interface, for this machine's first device:
 *
 *     cc main.c $(pkg-config --cflags --libs tilebook) -o c_example
 *     ./c_example tilebook.db mxfp4_gemm 16 2112 7168 */
#include <stdio.h>
#include <stdlib.h>
#include <tilebook/tilebook.h>

int main(int argc, char** argv) {
  if (argc < 4 || argc > 3 + TILEBOOK_MAX_RANK) {
    fputs("usage: c_example BOOK OP SIZE...\n", stderr);
    return 2;
  }
  int64_t shape[TILEBOOK_MAX_RANK];
  for (int i = 3; i < argc; ++i) shape[i - 3] = strtoll(argv[i], NULL, 10);

  tilebook_device device = {.size = sizeof device};
  tilebook_choice choice = {.size = sizeof choice};
  tilebook_book* book = NULL;
  tilebook_table* table = NULL;
  tilebook_status status = tilebook_local_device(0, &device);
  if (status == TILEBOOK_OK) status = tilebook_book_open(argv[1], &book);
  if (status == TILEBOOK_OK) status = tilebook_table_open(book, argv[2], device.name, NULL, &table);
  if (status == TILEBOOK_OK) status = tilebook_table_best(table, shape, argc - 3, &choice);
  if (status == TILEBOOK_OK) {
    printf("%s:%s, %.2f us%s\n", choice.family, choice.params, choice.time_us,
           choice.exact ? "" : " (estimated)");
  } else {
    fprintf(stderr, "%s\n", tilebook_last_error());
  }
  tilebook_table_free(table);
  tilebook_book_free(book);
  return (int)status;
}
