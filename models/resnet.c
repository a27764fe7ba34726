/* ResNet (He et al., 2016), with the names that torchvision and timm give it. */
#include "models/zoo.h"

enum { STAGES = 4, EXPANSION = 4 };

ResnetOptions taper_resnet_options(void) { return (ResnetOptions){TAPER_DEFAULTS(ResnetOptions)}; }

static Module *convolution(int64_t in, int64_t out, int64_t kernel, int64_t stride) {
    Module *layer;
    {
        SKIP_INIT;
        layer = nn_conv2d(in, out, kernel, .stride = stride, .padding = kernel / 2, .bias = false);
    }
    return nn_init_kaiming_normal_(module_parameter(layer, "weight"), .mode = FAN_OUT,
                                   .nonlinearity = NONLINEARITY_RELU)
               ? layer
               : (module_free(layer), NULL);
}

/* ---- A block: two or three convolutions, added to their input ---- */

typedef struct {
    Module *convolutions[3], *norms[3], *downsample; /* NULL where the shape stays. */
    int count;
} Block;

static Tensor *block_forward(Module *self, Tensor *x) {
    const Block *b = module_state(self);
    Tensor *skip = b->downsample ? module_forward(b->downsample, x) : x;
    for (int i = 0; i < b->count; i++)
        x = nn_batch_norm_forward(b->norms[i], module_forward(b->convolutions[i], x),
                                  .activation = ACTIVATION_RELU,
                                  .residual = i == b->count - 1 ? skip : TENSOR_NONE);
    return x;
}

static void add_step(Module *self, int64_t in, int64_t out, int64_t kernel, int64_t stride) {
    Block *b = module_state(self);
    int i = b->count++;
    b->convolutions[i] = module_add_at(self, convolution(in, out, kernel, stride), "conv%d", i + 1);
    b->norms[i] = module_add_at(self, nn_batch_norm2d(out), "bn%d", i + 1);
}

/* A block whose `out` is not its `width` is a bottleneck. */
static Module *block(int64_t in, int64_t width, int64_t out, int64_t stride,
                     bool starts_as_identity) {
    Module *self =
        module_new(out == width ? "BasicBlock" : "Bottleneck", block_forward, sizeof(Block));
    Block *b = module_state(self);
    if (!b) return NULL;
    if (out != width) add_step(self, in, width, 1, 1);
    add_step(self, out == width ? in : width, width, 3, stride);
    add_step(self, width, out, out == width ? 3 : 1, 1);
    if (stride != 1 || in != out)
        b->downsample =
            module_add(self, "downsample",
                       nn_sequential(convolution(in, out, 1, stride), nn_batch_norm2d(out)));
    if (starts_as_identity && !nn_init_zeros_(module_parameter(b->norms[b->count - 1], "weight")))
        return module_free(self), NULL;
    return self;
}

/* ---- The model ---- */

typedef struct {
    Module *convolution, *norm, *pool, *stages[STAGES], *head; /* Small images have no pool. */
} Resnet;

static Tensor *resnet_forward(Module *self, Tensor *images) {
    const Resnet *m = module_state(self);
    if (tensor_ndim(images) != 4)
        return FAIL("a ResNet takes images [batch, channels, height, width], but got %s",
                    shape_repr(tensor_shape(images)));
    Tensor *x = nn_batch_norm_forward(m->norm, module_forward(m->convolution, images),
                                      .activation = ACTIVATION_RELU);
    if (m->pool) x = module_forward(m->pool, x);
    for (int i = 0; i < STAGES; i++) x = module_forward(m->stages[i], x);
    return module_forward(m->head, tensor_mean(x, .dims = DIMS(2, 3)));
}

Module *(model_resnet)(ResnetOptions o) {
    static const int shallow[STAGES] = {2, 2, 2, 2}, deep[STAGES] = {3, 4, 6, 3};
    if (!check_options(__func__, &resnet_architecture, &o)) return NULL;
    if (o.depth != 18 && o.depth != 34 && o.depth != 50)
        return FAIL("model_resnet: the depth is 18, 34 or 50, but got %" PRId64, o.depth);
    TENSOR_SCOPE;
    Module *self = module_new("ResNet", resnet_forward, sizeof(Resnet));
    Resnet *m = module_state(self);
    if (!m) return NULL;
    m->convolution = module_add(
        self, "conv1",
        convolution(o.in_channels, o.width, o.small_images ? 3 : 7, o.small_images ? 1 : 2));
    m->norm = module_add(self, "bn1", nn_batch_norm2d(o.width));
    if (!o.small_images)
        m->pool = module_add(self, "maxpool", nn_max_pool2d(3, .stride = 2, .padding = 1));

    int64_t channels = o.width;
    for (int stage = 0; stage < STAGES; stage++) {
        int64_t width = o.width << stage, out = o.depth == 50 ? EXPANSION * width : width;
        m->stages[stage] = module_add_at(self, (nn_sequential)(NULL, 0), "layer%d", stage + 1);
        for (int i = 0; i < (o.depth == 18 ? shallow : deep)[stage]; i++, channels = out)
            if (!module_add_at(
                    self,
                    block(channels, width, out, stage > 0 && i == 0 ? 2 : 1, o.zero_init_residual),
                    "layer%d.%d", stage + 1, i))
                return module_free(self), NULL;
    }
    m->head = module_add(self, "fc", nn_linear(channels, o.num_classes));
    return finish_model(self, &resnet_architecture, &o);
}

static Module *of_depth(int depth, ResnetOptions options) {
    options.depth = depth;
    return (model_resnet)(options);
}
Module *(model_resnet18)(ResnetOptions options) { return of_depth(18, options); }
Module *(model_resnet34)(ResnetOptions options) { return of_depth(34, options); }
Module *(model_resnet50)(ResnetOptions options) { return of_depth(50, options); }
