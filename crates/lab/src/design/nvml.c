/* A stand-in for NVML that answers from $DESIGN_NVML/ADDRESS/NAME. Types and statuses are those of nvml.h. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SUCCESS = 0, INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3, DRIVER_NOT_LOADED = 9, VERSION_MISMATCH = 25 };
enum { FIELD_LINK_RECOVERIES = 215, FIELD_RECOVERY_ACTION = 230, UNSIGNED_INT = 1, MOST_LINKS = 18 };

struct field { unsigned id, scope; long long time, latency; unsigned type, status; unsigned long long value; };
struct fabric { unsigned version; unsigned char cluster[16]; unsigned status, clique; unsigned char state; unsigned mask; unsigned char summary; };

static void answer(const char *gpu, const char *name, char *text, unsigned length) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s/%s", getenv("DESIGN_NVML"), gpu, name);
    FILE *file = fopen(path, "r");
    if (!file || !fgets(text, length, file)) abort();
    text[strcspn(text, "\n")] = 0;
    fclose(file);
}

static unsigned number(const char *gpu, const char *name) {
    char text[32];
    answer(gpu, name, text, sizeof text);
    return strtoul(text, NULL, 10);
}

int nvmlInit_v2(void) { return access(getenv("DESIGN_NVML"), F_OK) == 0 ? SUCCESS : DRIVER_NOT_LOADED; }
int nvmlDeviceGetHandleByPciBusId_v2(const char *address, char **gpu) { *gpu = strdup(address); return SUCCESS; }
int nvmlDeviceGetName(char *gpu, char *name, unsigned length) { answer(gpu, "name", name, length); return SUCCESS; }
int nvmlDeviceGetPersistenceMode(char *gpu, unsigned *mode) { *mode = number(gpu, "persistence"); return SUCCESS; }
int nvmlDeviceGetCurrentClocksEventReasons(char *gpu, unsigned long long *reasons) { *reasons = number(gpu, "reasons"); return SUCCESS; }
int nvmlDeviceGetTemperature(char *gpu, unsigned sensor, unsigned *celsius) { *celsius = 33; return SUCCESS; }
int nvmlDeviceGetTotalEccErrors(char *gpu, unsigned type, unsigned since, unsigned long long *count) { *count = 0; return SUCCESS; }
int nvmlDeviceGetComputeRunningProcesses_v3(char *gpu, unsigned *count, void *list) { *count = 0; return SUCCESS; }

int nvmlDeviceGetBAR1MemoryInfo(char *gpu, unsigned long long *sizes) {
    sizes[0] = sizes[1] = (unsigned long long)number(gpu, "bar1_mib") << 20;
    sizes[2] = 0;
    return SUCCESS;
}

int nvmlDeviceGetNvLinkState(char *gpu, unsigned link, unsigned *up) {
    if (link >= MOST_LINKS) return INVALID_ARGUMENT;
    *up = number(gpu, "links_up");
    return link < number(gpu, "links") ? SUCCESS : NOT_SUPPORTED;
}

/* Each field has a status of its own. */
int nvmlDeviceGetFieldValues(char *gpu, int count, struct field *fields) {
    for (struct field *field = fields; field < fields + count; field++) {
        field->status = field->id == FIELD_RECOVERY_ACTION || field->id == FIELD_LINK_RECOVERIES ? SUCCESS : NOT_SUPPORTED;
        field->type = UNSIGNED_INT;
        field->value = field->id == FIELD_RECOVERY_ACTION ? number(gpu, "recovery_action") : 0;
    }
    return SUCCESS;
}

int nvmlDeviceGetGpuFabricInfoV(char *gpu, struct fabric *info) {
    if (info->version != (3 << 24 | sizeof *info)) return VERSION_MISMATCH;
    if (!number(gpu, "fabric_state")) return NOT_SUPPORTED;
    memset(info->cluster, number(gpu, "cluster"), sizeof info->cluster);
    info->status = SUCCESS;
    info->clique = number(gpu, "clique");
    info->state = number(gpu, "fabric_state");
    info->mask = number(gpu, "health_mask");
    info->summary = number(gpu, "health_summary");
    return SUCCESS;
}
