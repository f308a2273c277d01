/* For a platform whose DSP crashes in its third execution. */
#include "common.h"

int main(void) {
    ANeuralNetworksModel* model = convolution();
    ANeuralNetworksCompilation* anywhere = compiled(model, NULL);
    ANeuralNetworksCompilation* dsp_only = compiled(model, "dsp");
    OK(convolve(dsp_only, 0, false));
    for (int i = 0; i < 4; i++) OK(convolve(anywhere, i, false));

    OK(ANeuralNetworksDevice_wait(device_named("dsp")));
    EXPECT(DEAD_OBJECT, convolve(dsp_only, 0, false));
    EXPECT(OP_FAILED, convolve(dsp_only, 0, true));
    OK(convolve(compiled(model, "dsp"), 0, false));
    return 0;
}
