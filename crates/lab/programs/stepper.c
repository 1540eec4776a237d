/* An MPI loop that does what the file `fault` says, as "sleep 2": the fault, and the rank that has it, or -1 for all. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int rank;

static int planted(const char *wanted) {
    char kind[32] = "";
    int whose = -1;
    FILE *file = fopen("fault", "r");
    if (!file) return 0;
    int fields = fscanf(file, "%31s %d", kind, &whose);
    fclose(file);
    return fields == 2 && (whose == rank || whose == -1) && strcmp(kind, wanted) == 0;
}

static void compute(long rounds) {
    for (volatile long round = 0; round < rounds; round++) {}
}

int main(int count, char **arguments) {
    static double data[8192];
    char name[32];
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    snprintf(name, sizeof name, "steps/%d", rank);
    FILE *steps = fopen(name, "w");
    if (!steps) return 1;
    setvbuf(steps, NULL, _IONBF, 0);
    for (;;) {
        while (planted("sleep")) usleep(300000);
        while (planted("spin")) compute(50000000);
        if (planted("busy")) compute(2000000);
        else usleep(planted("slow") ? 400000 : 80000);
        if (planted("other-collective")) MPI_Barrier(MPI_COMM_WORLD);
        MPI_Allreduce(MPI_IN_PLACE, data, 8192, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        fputc('\n', steps);
    }
}
