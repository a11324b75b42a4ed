/* The two formats of a saved image. Each file that has a digest is checked before it is read. */
#include <jansson.h>

#include "base/random.h"
#include "helpers/import/tree.h"

#define BLOBS       "blobs/sha256/"
#define LAYERS_MAX  256
#define INDEXES_MAX 64

static const char *text_in(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static bool parse_hex(const char *text, const char *suffix, struct digest *out)
{
    size_t len = sizeof out->hex - 1;

    snprintf(out->hex, sizeof out->hex, "%s", text);
    return strspn(text, "0123456789abcdef") == len && strcmp(text + len, suffix) == 0;
}

static struct digest parse_digest(const json_t *value)
{
    const char *text = json_string_value(value) ?: "";
    struct digest digest;

    if (strncmp(text, "sha256:", 7) != 0 || !parse_hex(text + 7, "", &digest))
        refuse("'%s' is not a SHA-256 digest", text);
    return digest;
}

static struct blob open_member(const char *path)
{
    struct blob blob;

    if (!path)
        refuse("its manifest is malformed: a file's name is missing");
    if (!member_find(path, &blob))
        refuse("%s is missing; the image is truncated or incomplete", path);
    return blob;
}

/* Docker names a file by its digest, except the layers of its older format. */
static struct blob open_named(const json_t *name)
{
    const char *path = json_string_value(name);
    struct blob blob = open_member(path);
    struct digest digest;

    if ((strncmp(path, BLOBS, strlen(BLOBS)) == 0 &&
         parse_hex(path + strlen(BLOBS), "", &digest)) ||
        parse_hex(path, ".json", &digest) ||
        (strncmp(path, "sha256:", 7) == 0 && parse_hex(path + 7, "", &digest)))
        blob_verify(&blob, &digest);
    return blob;
}

static struct blob open_described(const json_t *descriptor)
{
    struct digest digest = parse_digest(json_object_get(descriptor, "digest"));
    struct blob blob = open_member(word_printf(BLOBS "%s", digest.hex));
    json_int_t size = json_integer_value(json_object_get(descriptor, "size"));

    if (blob.size != (uint64_t)size)
        refuse("%s is truncated or padded: it has %lu bytes, where its digest is of %lld",
               blob.name, blob.size, size);
    blob_verify(&blob, &digest);
    return blob;
}

static json_t *load(struct blob blob)
{
    json_error_t error;
    json_t *json = json_loadb(blob_load(&blob), blob.size, 0, &error);

    if (!json)
        refuse("%s is not JSON: %s", blob.name, error.text);
    member_close(&blob);
    return json;
}

/* `platform` is an index's, or a configuration. What it leaves out is taken to fit. */
static bool runs_here(const json_t *platform)
{
    return strcmp(text_in(platform, "os") ?: "linux", "linux") == 0 &&
           strcmp(text_in(platform, "architecture") ?: "amd64", "amd64") == 0;
}

/* "docker.io/library/debian:12" also goes by "debian:12", and "x:latest" by "x". */
static bool is_called(const char *name, const char *choice)
{
    for (const char *tail = name; tail; tail = (tail = strchr(tail, '/')) ? tail + 1 : NULL)
        if (strcmp(tail, choice) == 0 || strcmp(tail, word_printf("%s:latest", choice)) == 0)
            return true;
    return false;
}

static json_t *names_of(const json_t *manifest)
{
    static const char *const keys[] = {"io.containerd.image.name",
                                       "org.opencontainers.image.ref.name"};
    const json_t *notes = json_object_get(manifest, "annotations");
    json_t *names = allocated(json_array());

    json_array_extend(names, json_object_get(manifest, "RepoTags"));
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        json_array_append(names, json_object_get(notes, keys[i]));
    return names;
}

static bool is_same_image(const json_t *a, const json_t *b)
{
    return json_equal(json_object_get(a, "digest"), json_object_get(b, "digest")) ||
           json_equal(json_object_get(a, "Config"), json_object_get(b, "Config"));
}

/* Picks the one of `manifests` that the user means. `*name` gets its name, if it has one. */
static json_t *choose(const json_t *manifests, const char *choice, const char **name)
{
    char known[512] = "";
    json_t *chosen = NULL, *manifest, *each;
    bool several = false;
    size_t i, j;

    json_array_foreach(manifests, i, manifest) {
        const json_t *names = names_of(manifest);
        bool wanted = !*choice;

        if (!runs_here(json_object_get(manifest, "platform")))
            continue;
        json_array_foreach(names, j, each) {
            size_t len = strlen(known);

            snprintf(known + len, sizeof known - len, " %s", json_string_value(each) ?: "");
            wanted |= is_called(json_string_value(each) ?: "", choice);
        }
        several |= wanted && chosen && !is_same_image(chosen, manifest);
        if (wanted && !chosen) {
            chosen = manifest;
            *name = json_string_value(json_array_get(names, 0)) ?: *name;
        }
    }
    if (several && *known)
        refuse("it holds several images; add :NAME to choose among%s", known);
    if (!chosen && *known)
        refuse("it holds no image called %s, only%s", choice, known);
    if (!chosen)
        refuse("it holds no image %s", *choice ? "with a name" : "for linux/amd64");
    return chosen;
}

/* Follows indexes, such as that of an image for many platforms, down to a manifest. */
static json_t *find_oci_manifest(json_t *index, const char *choice, const char **name)
{
    for (int depth = 0; depth < INDEXES_MAX; depth++, choice = "") {
        index = load(open_described(choose(json_object_get(index, "manifests"), choice, name)));
        if (!json_object_get(index, "manifests"))
            return index;
    }
    refuse("its indexes are nested more than %d deep", INDEXES_MAX);
}

static void add_settings(const json_t *config, const char *key, enum pack_setting setting)
{
    json_t *value = json_object_get(config, key), *item;
    bool is_list = setting != PACK_USER && setting != PACK_WORKDIR;
    size_t i;

    if (!value || json_is_null(value))
        return;
    if (is_list ? !json_is_array(value) : !json_is_string(value))
        refuse("its configuration is malformed: %s is not a %s", key, is_list ? "list" : "string");
    if (json_string_length(value))
        tree_add_setting(setting, json_string_value(value));
    json_array_foreach(value, i, item) {
        if (!json_is_string(item))
            refuse("its configuration is malformed: %s holds more than strings", key);
        /* [""] is how an image clears the Entrypoint of the one that it was built on. */
        if (setting != PACK_ENTRYPOINT || i || json_string_length(item))
            tree_add_setting(setting, json_string_value(item));
    }
}

static void configure(const json_t *config, const char *name)
{
    const json_t *process = json_object_get(config, "config");

    if (!runs_here(config))
        refuse("it is for %s/%s, and cordon runs only linux/amd64",
               text_in(config, "os") ?: "linux", text_in(config, "architecture") ?: "amd64");
    tree_add_setting(PACK_IMAGE_NAME, name);
    add_settings(process, "Env", PACK_ENV);
    add_settings(process, "User", PACK_USER);
    add_settings(process, "WorkingDir", PACK_WORKDIR);
    add_settings(process, "Entrypoint", PACK_ENTRYPOINT);
    add_settings(process, "Cmd", PACK_COMMAND);
}

/* `open` takes what the format uses to refer to a file. */
static void unpack(const json_t *config_reference, const json_t *layers, const char *name,
                   struct blob (*open)(const json_t *reference))
{
    const json_t *config = load(open(config_reference));
    const json_t *diff_ids = json_object_get(json_object_get(config, "rootfs"), "diff_ids");
    size_t count = json_array_size(layers);

    if (count != json_array_size(diff_ids))
        refuse("it has %zu layers, but digests for %zu", count, json_array_size(diff_ids));
    if (count > LAYERS_MAX)
        refuse("it has more than %d layers", LAYERS_MAX);
    configure(config, name);
    tree_hide_base();
    for (size_t i = 0; i < count; i++) {
        struct digest diff_id = parse_digest(json_array_get(diff_ids, i));

        parser_begin_step(word_printf("layer %zu of %zu", i + 1, count));

        struct blob blob = open(json_array_get(layers, i));

        layer_unpack(&blob, &diff_id);
        member_close(&blob);
    }
}

void image_unpack(const struct import *import)
{
    const char *name = basename(path_clean("/", import->path));
    struct blob top;

    json_object_seed(random_u64() | 1);
    members_open(import);
    if (!import->is_layout && member_find("manifest.json", &top)) {
        const json_t *entry = choose(load(top), import->choice, &name);

        unpack(json_object_get(entry, "Config"), json_object_get(entry, "Layers"), name,
               open_named);
    } else if (member_find("index.json", &top)) {
        const json_t *manifest = find_oci_manifest(load(top), import->choice, &name);

        unpack(json_object_get(manifest, "config"), json_object_get(manifest, "layers"), name,
               open_described);
    } else {
        refuse("it has no manifest.json or index.json, so it is truncated or is no saved image; "
               "--layer takes a tar archive of files");
    }
}
