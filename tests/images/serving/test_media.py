from support.serving import run_program


def test_a_user_of_any_group_decodes_video_and_audio_in_its_home(docker, built_image):
    options = ["--user=10001:10001", "--env=VLLM_TARGET_DEVICE=cpu"]
    answer = run_program(docker, built_image("cuda"), "decode_media", options=options)
    assert answer["frames"] == {"opencv": [8, 48, 64, 3], "torchcodec": [8, 48, 64, 3]}
    assert answer["seconds"] == {"pyav": 1, "soundfile": 1, "torchcodec": 1}
