/* What the guest is to trust besides its own roots. sentry/trust/ sees to it that it does. */
#include <fcntl.h>
#include <string.h>

#include "base/host/descriptor.h"
#include "cmd/options/text_file.h"
#include "cmd/plan/plan.h"

#define BUNDLE_MEBIBYTES 2
#define PEM_BEGIN        "-----BEGIN CERTIFICATE-----"
#define PEM_END          "-----END CERTIFICATE-----"

void read_host_roots(struct text *out)
{
    static const char *const bundles[] = {"/etc/ssl/certs/ca-certificates.crt",
                                          "/etc/pki/tls/certs/ca-bundle.crt",
                                          "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"};

    for (size_t i = 0; !out->len && i < ARRAY_SIZE(bundles); i++) {
        AUTO_CLOSE int fd = open(bundles[i], O_RDONLY | O_CLOEXEC);

        if (fd >= 0 && read_whole(fd, BUNDLE_MEBIBYTES * MIB, out))
            text_release(out);
    }
}

int read_callers_roots(char **pem)
{
    const char *path = getenv("SSL_CERT_FILE");

    *pem = NULL;
    if (!path || access(path, R_OK))
        return 0;
    return text_file_read("SSL_CERT_FILE", path, BUNDLE_MEBIBYTES, pem);
}

/* Certificates only: the file may hold a key too. Leaves out those that `known` has. */
static void append_certificates(struct text *out, const char *pem, const struct text *known)
{
    for (const char *begin, *end; (begin = strstr(pem, PEM_BEGIN)); pem = end) {
        end = strchrnul(begin + strlen(PEM_BEGIN), '-');
        if (strncmp(end, PEM_END, strlen(PEM_END)) != 0)
            continue;
        end += strlen(PEM_END);
        if (!known->len || !memmem(known->data, known->len, begin, end - begin))
            text_printf(out, "\n%.*s\n", (int)(end - begin), begin);
    }
}

int plan_trust(struct plan *plan)
{
    const struct options *options = plan->options;
    bool own_root = options->image || options->rootfs;
    AUTO_TEXT struct text host_roots = {0};
    char *callers = NULL;

    if (!plan->authority)
        return 0;

    int error = read_callers_roots(&callers);

    if (own_root || callers)
        read_host_roots(own_root ? &plan->spare_roots : &host_roots);
    append_certificates(&plan->trusted, plan->authority, &(struct text){0});
    if (callers && !error)
        append_certificates(&plan->trusted, callers, &host_roots);
    plan->launch.failed |= plan->trusted.failed || plan->spare_roots.failed;
    return error;
}
